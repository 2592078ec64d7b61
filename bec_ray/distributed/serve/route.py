"""What every route does around its own work: errors to statuses, and results to formats."""

import base64
import copy
import io
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from bec_ray.core.errors import BecRayError, InputError, LimitError
from bec_ray.core.formats import header_of
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.examples import EXAMPLES
from bec_ray.distributed.serve.messages import Answer, Question, Tell, refusal, to_json
from bec_ray.files.formats import open_file
from bec_ray.files.formats.contents import Limits
from bec_ray.files.runner import Listener
from bec_ray.imaging.lab import Lab
from bec_ray.plots.narrow import narrow_png

_OF_THE_ANSWER = ("format", "attach", "narrow", "ignore_config")
_MOST_CHOICES = 40


class Result(NamedTuple):
    values: dict[str, Any]  # for JSON
    save: Callable[[io.BytesIO], None] | None = None
    plot: Callable[[], Any] | None = None
    png: Callable[[], bytes] | None = None  # where that is quicker than `plot`


class Teller(Listener):
    """Tells of a run's progress, and keeps its remarks for the answer."""

    def __init__(self, tell: Tell) -> None:
        self._tell, self.notes, self.failures = tell, list[str](), list[str]()

    def note(self, line: str) -> None:
        self.notes.append(line)

    def complain(self, line: str) -> None:
        self.failures.append(line)

    def progress(self, done: int, total: int) -> None:
        self._tell({"done": done, "total": total, "failed": len(self.failures)})


class Run(NamedTuple):
    """A folder of files, in place of a request's body."""

    files: Path
    out: Path
    listener: Teller


class ChoiceError(InputError):
    """A refusal that one of some values of a keyword would end. Each has a label."""

    def __init__(self, message: str, keyword: str, labels: dict[str, str]) -> None:
        super().__init__(message)
        self.choices = {keyword: labels}


class Route(ABC):
    """None of this touches Ray."""

    kind: str

    def __init__(self, config: ServeConfig) -> None:
        self.config, self.lab = config, config.read_lab()
        self.models: dict[str, str] = {}  # the digest of each one's weights

    @abstractmethod
    def warm(self) -> None:
        """Load and compile whatever a first request would wait for."""

    @abstractmethod
    def compute(self, given: io.BytesIO | Run, **keywords: Any) -> Result: ...

    def answer_all(self, questions: list[Question]) -> list[Answer]:
        return [self.answer(question) for question in questions]

    def answer(self, question: Question, run: Run | None = None) -> Answer:
        file, keywords = self.unpack(question)
        try:
            if question.example:
                return Answer(EXAMPLES[question.example].file(), format="npz")
            route = self.without_config() if question.keywords.get("ignore_config") else self
            start = time.perf_counter()
            result = route.compute(run or file, **keywords)
            elapsed = time.perf_counter() - start
            return self.render(result, question)._replace(compute_ms=1e3 * elapsed)
        except LimitError as error:
            return refusal(413, str(error))
        except MemoryError:
            return refusal(413, "This needs more memory than the server has. Send less at a time.")
        except InputError as error:
            return refusal(400, str(error), self._choices(error, run or file))
        except BecRayError as error:
            return refusal(503 if isinstance(error, OSError) else 422, str(error))
        except OverflowError, ZeroDivisionError:
            logging.getLogger(__name__).exception("A number was out of range")
            return refusal(422, "A number is too large or small to compute with. Check its unit.")
        except Exception as error:
            logging.getLogger(__name__).exception("A request failed")
            return refusal(500, f"bec-ray failed with {type(error).__name__}. See its log.")

    def without_config(self) -> Self:
        plain = copy.copy(self)
        plain.config, plain.lab = replace(self.config, lab=None, model=None, vae=None), Lab()
        return plain

    def unpack(self, question: Question) -> tuple[io.BytesIO, dict[str, Any]]:
        keywords = {k: v for k, v in question.keywords.items() if k not in _OF_THE_ANSWER}
        return io.BytesIO(question.body), keywords

    def render(self, result: Result, question: Question) -> Answer:
        narrow = question.keywords.get("narrow", False)
        if (wanted := question.keywords.get("format", "json")) != "json":
            return Answer(_as_file(result, wanted, narrow), format=wanted)
        names = filter(None, question.keywords.get("attach", "").split(","))
        files = {name: _as_file(result, name, narrow) for name in names}
        texts = {name: base64.b64encode(file).decode() for name, file in files.items() if file}
        return Answer(to_json(header_of(self.kind) | result.values | texts))

    def _choices(self, error: InputError, given: io.BytesIO | Run) -> dict[str, dict[str, str]]:
        """The values that could end a refusal, by keyword."""
        choices, cause = dict(getattr(error, "choices", {})), str(error)
        if "`layout` pixels-by-shots" in cause:
            choices["layout"] = {each: each for each in ("shots-by-pixels", "pixels-by-shots")}
        if "`array`" in cause or "it has no array '" in cause:
            files = given.files.rglob("*") if isinstance(given, Run) else ()
            file = next((path for path in files if f"{path}:" in cause), given)
            if not isinstance(file, Run):
                with suppress(InputError), open_file(file, Limits(self.config.max_values)) as found:
                    images = [each for each in found.arrays if len(each.axes) > 1] or found.arrays
                    choices["array"] = {each.name: str(each) for each in images[:_MOST_CHOICES]}
        return choices


def _as_file(result: Result, wanted: str, narrow: bool) -> bytes:
    """Empty for a run's report, which has no such file."""
    file = io.BytesIO()
    if wanted == "npz" and result.save:
        result.save(file)
    elif wanted == "png" and result.plot:
        if narrow:
            return narrow_png(result.plot())
        return result.png() if result.png else result.plot()._repr_png_()
    return file.getvalue()
