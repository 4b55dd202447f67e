"""Add up the clues, and decide whether they are enough to name anybody."""

from collections import defaultdict

from ._clues import INDIRECT, KINDS, Clue
from ._model import Snapshot, Suspect
from ._scene import Scene

BAR = 0.3  # The score that the first suspect needs when the alerted series plainly moved,
QUIET_BAR = 0.8  # and when it did not: among many series, some always wobble.
TAIL = 0.05  # A suspect or clue with less than this share of the best is not worth reading.


def rank(snapshot: Snapshot) -> list[Suspect]:
    """The likely causes of the snapshot's alert, likeliest first; none when nothing changed."""
    if snapshot.onset <= 0:
        return []
    scene = Scene(snapshot)
    clues: defaultdict[str, list[Clue]] = defaultdict(list)
    for kind in KINDS:
        for clue in kind(scene):
            clues[clue.service].append(clue)
    suspects = [_suspect(scene, service, own) for service, own in clues.items()]
    suspects.sort(key=lambda suspect: (-suspect.score, suspect.service))

    confirmed = scene.alert.certainty if scene.alert else 0
    if not suspects or suspects[0].score < QUIET_BAR - (QUIET_BAR - BAR) * confirmed:
        return []
    return [suspect for suspect in suspects if suspect.score >= TAIL * suspects[0].score]


def _suspect(scene: Scene, service: str, clues: list[Clue]) -> Suspect:
    clues = sorted(clues, key=lambda clue: -clue.weight)
    score = sum(clue.weight for clue in clues)
    telling = [clue for clue in clues if clue.weight >= TAIL * clues[0].weight]
    reasons = [reason for clue in telling for reason in clue.reasons]
    if service in scene.graph.out_of_reach:
        score *= INDIRECT
        reasons.append(f"No known call leads from {scene.service} to it.")
    return Suspect(service, round(score, 3), reasons)
