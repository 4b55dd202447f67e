"""The promises, checked against the raw log. This shares no code with the core that wrote it."""

from collections import Counter, defaultdict
from itertools import pairwise

from caseboard_protocol import entries as e


def check(run):
    commits = run.commits()
    by_case = defaultdict(list)
    for _, commit in commits:
        by_case[commit.case_id] += commit.entries
    by_case.pop(None, None)

    one_open_case_per_key(commits)
    max_open_holds(commits, run.team._spec.max_open)
    every_event_enters_once(commits, run.acknowledged)
    for case_id, log in by_case.items():
        one_start_per_attempt(log)
        every_turn_ends_once(log)
        caps_hold(log, run.team.limits, run.tokens_spent[case_id])
        assert len(of(log, e.Closed)) == 1, f"case {case_id} did not close exactly once"
    assert not run.live_lanes(), "a lane is still live"
    assert set(run.handled.values()) <= {1}, "an attempt ran twice"
    starts = {(c, s.turn_id, s.attempt) for c, log in by_case.items() for s in of(log, e.Started)}
    assert run.handled.keys() <= starts, "an attempt ran whose start is not stored"
    recorded_steps_stand(run.steps_returned)
    one_child_per_dead_letter(by_case)


def of(log, kind):
    return [entry for entry in log if type(entry) is kind]


def one_open_case_per_key(commits):
    open_keys = {}
    for _, commit in commits:
        for entry in commit.entries:
            if isinstance(entry, e.Opened) and entry.key and not entry.redrives:
                key = str(entry.key)
                assert key not in open_keys.values(), f"two open cases for {key}"
                open_keys[entry.case_id] = key
            elif isinstance(entry, e.Closed):
                open_keys.pop(commit.case_id, None)


def max_open_holds(commits, max_open):
    open_cases = 0
    for _, commit in commits:
        open_cases += len(of(commit.entries, e.Opened))
        assert open_cases <= max_open, "max_open was exceeded"
        open_cases -= len(of(commit.entries, e.Closed))


def every_event_enters_once(commits, acknowledged):
    cases_in_lane, entered, positions = Counter(), defaultdict(list), Counter()
    for lane, commit in commits:
        cases_in_lane[lane] += len(of(commit.entries, e.Opened))
        for joined in of(commit.entries, e.Joined):
            entered[joined.event_id].append(cases_in_lane[lane])
            positions[joined.position] += 1
    assert acknowledged <= entered.keys(), f"lost {acknowledged - entered.keys()}"
    assert set(positions.values()) <= {1}, "a stored event entered twice"
    for event_id, cases in entered.items():
        # A sender's copy is known for as long as the first one's case is the current or previous.
        gaps = [later - earlier for earlier, later in pairwise(cases)]
        assert all(gap >= 2 for gap in gaps), f"the duplicate of {event_id} entered"


def one_start_per_attempt(log):
    starts = Counter((start.turn_id, start.attempt) for start in of(log, e.Started))
    assert set(starts.values()) <= {1}, "an attempt was started twice"


def every_turn_ends_once(log):
    finishes = Counter(entry.turn_id for entry in of(log, e.Finished))
    assert set(finishes.values()) <= {1}, "a turn's posts were committed twice"
    authors = {post.turn_id for post in of(log, e.Posted) + of(log, e.Delayed)} - {None}
    assert authors <= finishes.keys(), "a turn posted without finishing"
    answers = Counter(answer.message.causes for answer in of(log, e.Answered))
    assert set(answers.values()) <= {1}, "an ask was answered twice"


def caps_hold(log, limits, tokens_really_spent):
    posts = [post.message for post in of(log, e.Posted) + of(log, e.Delayed) if post.turn_id]
    wrap_ups = [post for post in posts if post.author == "wrap_up"]
    assert len(wrap_ups) <= 1, "the wrap-up ran twice"
    assert len(posts) - len(wrap_ups) <= limits.max_messages, "max_messages was exceeded"
    assert all(post.round <= limits.max_rounds for post in posts), "max_rounds was exceeded"
    assert len(of(log, e.Joined)) <= limits.max_events, "max_events was exceeded"
    assert tokens_really_spent <= limits.max_tokens, "max_tokens was exceeded"


def recorded_steps_stand(steps_returned):
    for turn_id, returned in steps_returned.items():
        assert len({value for _, value in returned}) == 1, f"{turn_id} ran a recorded step again"


def one_child_per_dead_letter(by_case):
    opened = [entry for log in by_case.values() for entry in of(log, e.Opened)]
    children = Counter(entry.redrives.id for entry in opened if entry.redrives)
    assert set(children.values()) <= {1}, "a dead letter has two children"
