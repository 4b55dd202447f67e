"""Any sender's JSON, by a mapping of its fields: to alerts, or to events on any subject."""

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta, field

from caseboard_protocol.errors import Invalid
from caseboard_protocol.subjects import check_subject

from ..._store.events import Outgoing
from .alerts import FIRING, RESOLVED, Alert, events_of, fingerprint, sighting
from .delivery import Delivery, dead_letter, digest, event, listed
from .fields import moment, shown, text, texts
from .signature import Signing
from .templates import PLACE, Choices, Item, Template, Templates, check, choices

_Words = Annotated[
    tuple[str | int | bool, ...], Meta(description='a list, like ["down", "critical"]')
]
_Body = Annotated[
    Choices | dict[str, Choices], Meta(description='a template like "{a.b}", or a table of them')
]


class _Mapping(Signing, kw_only=True):
    each: Template = ""

    def _items(self, delivery: Delivery) -> list[Item]:
        whole = delivery.json()
        if self.each and (whole := Item(whole, delivery.headers).get(self.each)) is None:
            raise Invalid(f"the body has nothing at {shown(self.each)}, this hook's `each`")
        return [Item(value, delivery.headers) for value in listed(whole)]


class EventMapping(_Mapping, kw_only=True):
    subject: Template
    body: _Body = ""
    id: Template = ""
    entity: Template = ""

    def __post_init__(self) -> None:
        for key in ("subject", "body", "each", "id", "entity"):
            check(key, getattr(self, key), varies=key in ("body", "each", "id"))
        for choice in list(choices(self.subject)) or [""]:
            check_subject(PLACE.sub("x", choice))

    def read(self, delivery: Delivery) -> list[Outgoing]:
        return [self._event(item, delivery.hook) for item in self._items(delivery)]

    def _event(self, item: Item, hook: str) -> Outgoing:
        subject, given_id = item.text(self.subject), item.text(self.id)
        try:
            if not subject:
                raise Invalid(f"it has nothing for the subject {shown(self.subject)}")
            return event(
                subject,
                self._body(item),
                id=digest([hook, given_id]) if given_id else None,
                entity=item.text(self.entity) or None,
            )
        except Invalid as error:
            return dead_letter(subject, item.value, f"bad event from {hook}: {error}")

    def _body(self, item: Item) -> Any:
        if not self.body:
            return item.value
        return item.fill(self.body) if isinstance(self.body, dict) else item.get(self.body)


class AlertMapping(_Mapping, kw_only=True):
    status: Template
    firing: _Words = ("firing",)
    resolved: _Words = ("resolved",)
    ignored: _Words = ()
    fingerprint: Template = ""
    labels: Templates = field(default_factory=dict)
    tags: Template = ""
    annotations: Templates = field(default_factory=dict)
    at: Template = ""
    starts_at: Template = ""
    ends_at: Template = ""
    generator_url: Template = ""

    def __post_init__(self) -> None:
        for key in ("labels", "annotations", "generator_url"):
            check(key, getattr(self, key))
        for key in ("each", "fingerprint", "tags", "at", "starts_at", "ends_at"):
            check(key, getattr(self, key), varies=True)
        check("status", self.status, varies=self.status != "firing")
        if not (self.fingerprint or self.labels or self.tags):
            raise Invalid("set `fingerprint` or `labels`, to tell one alert from another")

    def read(self, delivery: Delivery) -> list[Outgoing]:
        sightings, letters = [], []
        for item in self._items(delivery):
            subject: str | None = FIRING
            try:
                if subject := self._subject(item.text(self.status)):
                    firing = subject == FIRING
                    sightings.append(sighting(self._alert(item, firing, delivery.hook), firing))
            except Invalid as error:
                cause = f"bad alert from {delivery.hook}: {error}"
                letters.append(dead_letter(subject or FIRING, item.value, cause))
        return events_of(sightings) + letters

    def _subject(self, status: str) -> str | None:
        """An exact word wins over a pattern, so `firing = ["*"]` means "anything else"."""
        if not status:
            raise Invalid(f"it has nothing for the status {shown(self.status)}")
        lists = ((RESOLVED, self.resolved), (FIRING, self.firing), (None, self.ignored))
        words = {text(word).lower(): subject for subject, each in lists for word in each}
        if status.lower() in words:
            return words[status.lower()]
        for pattern, subject in words.items():
            if fnmatchcase(status.lower(), pattern):
                return subject
        raise Invalid(f"add its status {shown(status)} to `firing`, `resolved` or `ignored`")

    def _alert(self, item: Item, firing: bool, hook: str) -> Alert:
        identity, at = item.text(self.fingerprint), moment(item.get(self.at), "`at`")
        return Alert(
            # Two senders may well both have an alert number 1.
            fingerprint=identity and fingerprint({hook: identity}),
            labels=_labels_of(item.get(self.tags)) | texts(item.fill(self.labels), "`labels`"),
            annotations=texts(item.fill(self.annotations), "`annotations`"),
            starts_at=moment(item.get(self.starts_at), "`starts_at`") or (at if firing else None),
            ends_at=moment(item.get(self.ends_at), "`ends_at`") or at,
            generator_url=item.text(self.generator_url) or None,
            source=hook,
        )


def _labels_of(tags: Any) -> dict[str, str]:
    """A map, "a:1,b:2", or a list. A bare tag is "true"; a repeated one's values are joined."""
    if isinstance(tags, dict):
        return texts(tags, "`tags`")
    values = defaultdict(set)
    for tag in tags if isinstance(tags, list) else text(tags).split(","):
        name, value = (text(part).strip() for part in _pair(tag))
        if name:
            values[name].add(value or "true")
    return {name: ",".join(sorted(each)) for name, each in values.items()}


def _pair(tag: Any) -> tuple[Any, Any]:
    match tag:
        case {"tag": name} | {"name": name} | {"key": name}:
            return name, tag.get("value")
        case [name, value]:
            return name, value
    return text(tag).partition(":")[::2]
