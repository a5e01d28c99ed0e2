"""From a run's options to its parts, and back. Built-in parts and a user's own take one road."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from localpc.experiments.options.declared import ROLES, Declared
from localpc.experiments.options.notation import Assignment, assignment
from localpc.user_code import CodeName
from neurons.activations import ACTIVATIONS, Activation
from neurons.checks import PartError, one_of
from neurons.parts import Catalog, fields_of, flags_of, settings_of
from neurons.plasticity import OPTIMIZERS, Optimizer
from schedules.constraints.base import CONSTRAINTS, Constraint
from schedules.constraints.feedback import FEEDBACKS, KolenPollack
from schedules.losses import Loss
from schedules.rules import RULES, Defaults, Rule
from schedules.sweeps import Schedule


@dataclass
class _Draft:
    """A part whose settings are being gathered."""

    label: str  # its role, or a constraint's name
    kind: type
    own: bool  # whether it is the user's
    base: dict[str, Any]  # what its fields hold if no `set` fills them
    by_option: dict[str, str] = field(default_factory=dict)  # the option that filled a field
    assigned: dict[str, Any] = field(default_factory=dict)

    def answers(self, wanted: Assignment) -> bool:
        named = wanted.part.lower() in ("", self.label.lower(), self.kind.__name__.lower())
        return named and any(each.name == wanted.field for each in fields_of(self.kind))

    def assign(self, wanted: Assignment) -> None:
        [declared] = (each for each in fields_of(self.kind) if each.name == wanted.field)
        value = self.assigned[wanted.field] = wanted.value_for(declared)
        if wanted.field in self.by_option and value != self.base[wanted.field]:
            option = self.by_option[wanted.field]
            raise ValueError(f"set: {option} gives {wanted.field} another value; keep one of them")

    def made(self) -> Any:
        try:
            return self.kind(**self.base | self.assigned)
        except TypeError as error:
            raise ValueError(f"{self.label}: {error}; fill its fields with --set") from None


class Parts:
    """Those that the options choose. `defaults` are the rule's, if they depend on the graph."""

    def __init__(self, options: Declared, defaults: Defaults | None = None) -> None:
        defaults = defaults or rule_of(options).defaults
        self._roles = {c.role: _in_role(c, options, getattr(defaults, c.role, None)) for c in ROLES}
        self._constraints = _labelled([*_by_options(options), *_by_name(options)])
        drafts = [*self._roles.values(), *self._constraints]
        for wanted in map(Assignment.parsed, options.set):
            _taker(drafts, wanted).assign(wanted)
        self.rule: Rule = self._roles["rule"].made()
        self.schedule: Schedule = self._roles["schedule"].made()
        self.loss: Loss = self._roles["loss"].made()
        self.activation: Activation = self._roles["activation"].made()
        self.optimizer: Optimizer = self._roles["optimizer"].made()
        self.constraints: list[Constraint] = [draft.made() for draft in self._constraints]

    def as_options(self) -> dict[str, Any]:
        """Their settings, each in the one way that a run stores it.

        That is its option if it has one, and otherwise an entry of `set`.
        """
        options: dict[str, Any] = {}
        entries: list[str] = []
        for catalog in ROLES:
            part = getattr(self, catalog.role)
            flagged = {flag.option: getattr(part, flag.field) for flag in flags_of(part)}
            options |= dict.fromkeys(catalog.flags()) | flagged
            entries += _entries(self._roles[catalog.role], part, {f.field for f in flags_of(part)})
        for draft, part in zip(self._constraints, self.constraints, strict=True):
            entries += _entries(draft, part, set())
        return options | {"set": tuple(entries)}


def rule_of(options: Declared) -> Rule:
    """It is needed before the other parts, whose defaults it gives."""
    rule: Rule = _alone(RULES, options)
    return rule


def activation_of(options: Declared) -> Activation:
    """It is needed before the rule, whose default follows from the network."""
    activation: Activation = _alone(ACTIVATIONS, options)
    return activation


def name_of(catalog: Catalog[Any], part: Any) -> str:
    """What an option holds for a name or an object."""
    if isinstance(part, str):
        return part
    return catalog.name_of(catalog.made(part)) or CodeName.of_class(type(part))


def spelled_out(given: Mapping[str, Any]) -> dict[str, Any]:
    """With each part that is an object replaced by its name, and its fields by options."""
    options, entries = dict(given), list[str]()
    for catalog in ROLES:
        if isinstance(part := given.get(catalog.role), catalog.base | type):
            options[catalog.role], settings = name_of(catalog, part), _stored_settings(part)
            for flag in catalog.flags().values():
                if flag.field in settings:
                    value = settings.pop(flag.field)
                    if options.get(flag.option) is None:
                        options[flag.option] = value
            entries += (assignment(f"{catalog.role}.{name}", v) for name, v in settings.items())
    if constraints := given.get("constraints"):
        options["constraints"] = names = [name_of(CONSTRAINTS, each) for each in constraints]
        for part, label in zip(constraints, _numbered(map(_short, names)), strict=True):
            settings = {} if isinstance(part, str) else _stored_settings(part)
            entries += (assignment(f"{label}.{name}", v) for name, v in settings.items())
    return options | {"set": [*entries, *given.get("set", ())]} if entries else options


def _alone(catalog: Catalog[Any], options: Declared) -> Any:
    draft = _in_role(catalog, options, default=None)
    for wanted in map(Assignment.parsed, options.set):
        if draft.answers(wanted) and wanted.field not in draft.by_option:
            draft.assign(wanted)
    return draft.made()


def _stored_settings(part: Any) -> dict[str, Any]:
    """A run makes the part again from these, so they must be all that it holds."""
    settings = settings_of(part)
    try:
        whole = repr(vars(type(part)(**settings))) == repr(vars(part))
    except TypeError:
        whole = False
    if not whole:
        raise PartError(
            f"{type(part).__name__}: a run could not make it again from its fields; declare its "
            "settings as the fields of a @dataclass(frozen=True)"
        )
    return settings


def _draft(catalog: Catalog[Any], name: Any, label: str) -> _Draft:
    """Code may name a class, or an object whose fields are then the ones to start from."""
    own = isinstance(name, CodeName)
    found = name.load() if own else catalog[one_of(catalog.role, name, catalog)]
    kind = found if isinstance(found, type) else type(found)
    if not issubclass(kind, catalog.base):
        base = catalog.base.__name__
        raise ValueError(f"{catalog.role}: {name} is no {base}; derive it from localpc.{base}")
    defaults = {f.name: f.default for f in fields_of(kind) if f.default is not MISSING}
    return _Draft(label, kind, own, defaults if found is kind else _stored_settings(found))


def _in_role(catalog: Catalog[Any], options: Declared, default: Any) -> _Draft:
    """If the rule's `default` is an object of the chosen kind, its settings carry over."""
    name = getattr(options, catalog.role)
    draft = _draft(catalog, name, catalog.role)
    if type(default) is draft.kind:
        draft.base = settings_of(default)
    for flag in catalog.flags().values():
        if (value := getattr(options, flag.option)) is not None:
            if flag.field not in (each.name for each in fields_of(draft.kind)):
                part = draft.kind.__name__ if catalog is OPTIMIZERS else f"{catalog.role} {name!r}"
                raise ValueError(f"{flag.option}: {part} has no such setting; leave it out")
            draft.base[flag.field], draft.by_option[flag.field] = value, flag.option
    return draft


def _by_options(options: Declared) -> Iterator[_Draft]:
    """The constraints that are turned on by options of their own."""
    feedback = one_of("feedback", options.feedback, FEEDBACKS)
    for name, kind in CONSTRAINTS.items():
        flags = [flag for flag in flags_of(kind) if getattr(options, flag.option) is not None]
        if flags or name == feedback or (kind.switch and getattr(options, kind.switch.option)):
            given = {flag.field: getattr(options, flag.option) for flag in flags}
            if kind is KolenPollack and getattr(options, "online"):  # noqa: B009 - it is generated
                given["decay"] = KolenPollack.decay / 100  # a hundred updates do one batch's work
            draft = _Draft(name, kind, False, settings_of(kind.from_options(**given)))
            draft.by_option = {flag.field: flag.option for flag in flags}
            yield draft


def _by_name(options: Declared) -> Iterator[_Draft]:
    labels = _numbered(map(_short, options.constraints))
    for name, label in zip(options.constraints, labels, strict=True):
        yield _draft(CONSTRAINTS, name, label)


def _short(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]


def _numbered(labels: Iterator[str]) -> Iterator[str]:
    """A second constraint of one name is `name#2`."""
    seen: Counter[str] = Counter()
    for label in labels:
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label}#{seen[label]}"


def _labelled(drafts: list[_Draft]) -> list[_Draft]:
    for label, count in Counter(draft.label for draft in drafts).items():
        if count > 1:
            raise ValueError(f"constraints: an option has turned {label} on already; keep one")
    return drafts


def _taker(drafts: list[_Draft], wanted: Assignment) -> _Draft:
    """A field that has no option of its own comes before one that has."""
    takers = [draft for draft in drafts if draft.answers(wanted)]
    labelled = [draft for draft in takers if draft.label.lower() == wanted.part.lower()]
    bare = [d for d in takers if all(flag.field != wanted.field for flag in flags_of(d.kind))]
    takers = labelled or bare or takers
    if len(takers) > 1:
        spellings = " or ".join(f"{draft.label}.{wanted.field}" for draft in takers)
        raise ValueError(f"set: several parts have {wanted.field}; write {spellings}")
    if not takers:
        known = [f"{draft.label}.{each.name}" for draft in drafts for each in fields_of(draft.kind)]
        target = ".".join(filter(None, [wanted.part, wanted.field]))
        raise ValueError(
            f"set: no part of this run has {target}. They have {', '.join(known)}. A class of your "
            "own has fields only under @dataclass(frozen=True)"
        )
    return takers[0]


def _entries(draft: _Draft, part: Any, flagged: set[str]) -> Iterator[str]:
    """All of a user's own part, whose defaults may be edited. Of any other, what was changed."""
    for name, value in settings_of(part).items():
        if name not in flagged and (draft.own or value != draft.base.get(name)):
            yield assignment(f"{draft.label}.{name}", value)
