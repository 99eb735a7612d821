"""The review page's routes, and the work that goes on behind it."""

import io
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, abort, request, send_file
from PIL import Image
from pydantic import BaseModel, Field

from skytally.core.errors import InputError, SkyTallyError
from skytally.core.picture import Window
from skytally.core.rendering import render
from skytally.imagery.views import View
from skytally.integrations.server import guarded_app, listening, posted, url_of
from skytally.outputs.formats import FORMATS, checked_formats
from skytally.outputs.report import greyed, shared_scripts
from skytally.recognition.planning import Plan
from skytally.recognition.teaching import view_at
from skytally.reviewing.page_state import PageState, describe_scenes
from skytally.reviewing.review import Review, corners_of

_TILE = 512
_TILES_IN_MEMORY = 256
_IDLE_SECONDS, _IDLE_FOR_A_SAVE = 2, 5
"""The files are written after a pause of so many seconds, or so many times what that takes."""

logger = logging.getLogger(__name__)


class _Posted(BaseModel, allow_inf_nan=False):
    action: str = Field("", max_length=100)
    id: str = ""
    ids: list[str] = []
    label: str | None = None
    seen: list[Any] = []
    scene: int = Field(0, ge=0)
    where: list[float] = []
    index: int = 0
    more: int = 0
    percent: float = Field(10, gt=0, le=100)
    formats: str = ""


class Background:
    """One long job at a time, and meanwhile the saving and the look ahead."""

    def __init__(self, review: Review, state: PageState) -> None:
        self._review, self._state = review, state
        self._job, self._stopped = threading.Lock(), threading.Event()
        self.in_view: View | None = None
        self._wakes = threading.Event()
        for loop in (self._save_when_idle, self._look_ahead):
            threading.Thread(target=loop, daemon=True).start()

    def start(self, title: str, job: Callable[[], object]) -> None:
        if not self._job.acquire(blocking=False):
            raise InputError(f"{self._state.busy}; wait for that")
        self._state.busy, self._state.trouble = title, None

        def run() -> None:
            try:
                self._trying(job)
            finally:
                self._state.busy = ""
                self._job.release()
                self.look_at(self.in_view)

        threading.Thread(target=run, daemon=True).start()

    def look_at(self, view: View | None) -> None:
        self.in_view = view
        self._wakes.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wakes.set()

    def _trying(self, job: Callable[[], object]) -> bool:
        try:
            job()
        except SkyTallyError as error:
            self._state.trouble = str(error)
            return False
        except Exception:
            self._state.trouble = (
                "Something went wrong; the terminal says what. Your marks are safe"
            )
            logger.exception("a job of the page failed")
            return False
        return True

    def _save_when_idle(self) -> None:
        review, seen, pause, has_failed = self._review, None, float(_IDLE_SECONDS), False
        while not self._stopped.wait(pause):
            if seen is review.result and not review.is_saved and not self._job.locked():
                start, is_done = time.perf_counter(), self._trying(review.save)
                if is_done and has_failed:
                    self._state.trouble = None
                has_failed = not is_done
                pause = max(_IDLE_SECONDS, _IDLE_FOR_A_SAVE * (time.perf_counter() - start))
            seen = review.result

    def _look_ahead(self) -> None:
        review = self._review
        while self._wakes.wait() and not self._stopped.is_set():
            self._wakes.clear()
            steps: list[Callable[[], object]] = []
            if view := self.in_view:
                steps.append(partial(review.prepare, view))
            if review.can_learn:
                views = filter(None, [view, *review.views_for_doubts])
                steps += [partial(review.look_for_near_misses, view) for view in views]
            steps += steps[: bool(view)]  # again, since the others may have pushed it out
            if review.waiting and self._state.seconds is None:
                steps.append(lambda: setattr(self._state, "seconds", review.seconds_for_the_rest()))
            for step in steps:
                if not (self._wakes.is_set() or self._job.locked()):
                    self._trying(partial(_quietly, step))


def _quietly(step: Callable[[], object]) -> None:
    with suppress(SkyTallyError):  # an action that needs it will say why
        step()


def page_of(review: Review) -> tuple[Flask, Background]:
    (app, nonce), state = guarded_app(), PageState(review)
    scenes = describe_scenes(review)
    if not any(scene["size"] for scene in scenes):
        raise InputError(f"{review.folder}: no image has a result to review; run `detect` again")
    scripts = {
        path.name: path for path in (*shared_scripts(), Path(__file__).with_name("review.js"))
    }
    background = Background(review, state)

    def plan_of(scene: int) -> Plan:
        return review.plans[scene] if scene < len(scenes) and scenes[scene]["size"] else abort(404)

    def view_of(asked: _Posted) -> View | None:
        return (
            view_at(plan_of(asked.scene), np.array([asked.where]))
            if len(asked.where) == 2
            else None
        )

    def route(act: Callable[[_Posted], object]) -> None:
        def respond() -> object:
            asked = posted(_Posted)
            answer = None if review.has_recorded(asked.action) else act(asked)
            return {} if answer is None else answer

        app.post(f"/{act.__name__}", endpoint=act.__name__)(respond)  # type: ignore[type-var]

    @app.get("/")
    def page() -> bytes:
        values = {"scenes": describe_scenes(review), "scripts": scripts, "formats": FORMATS}
        asked = review.stored.instruction.summary
        html = render("reviewing/review.html.jinja", nonce=nonce, asked=asked, **values)
        return html.encode(errors="replace")

    @app.get("/scripts/<name>")
    def script(name: str) -> Response:
        return send_file(scripts.get(name) or abort(404), "text/javascript")

    @lru_cache(_TILES_IN_MEMORY)
    def jpeg(scene: int, scale: int, left: int, top: int) -> bytes:
        raster = plan_of(scene).scene.source.raster
        window = Window(left, top, _TILE * scale, _TILE * scale).within(raster.extent)
        if not (window.width and window.height):
            abort(404)
        picture = Image.fromarray(greyed(raster.read(window, scale)))
        picture.save(buffer := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        return buffer.getvalue()

    @app.get("/tiles/<int:scene>/<int(max=16777216):scale>/<int:left>/<int:top>")
    def tile(scene: int, scale: int, left: int, top: int) -> Response:
        return Response(jpeg(scene, scale, left, top), mimetype="image/jpeg")

    @app.get("/state")
    def changes() -> dict[str, Any]:
        review.refresh()
        return state.since(request.args.get("since", ""))

    @app.get("/where/<int:scene>")
    def where(scene: int) -> dict[str, str]:
        pixel = [request.args.get(axis, 0, int) for axis in "xy"]
        parts, place = (
            ["pixel {}, {}".format(*pixel)],
            plan_of(scene).scene.source.raster.georeference,
        )
        if place and place.is_on_earth:
            parts.append("lon {:.6f}, lat {:.6f}".format(*place.to_lonlat(np.add([pixel], 0.5))[0]))
        if place and not place.is_in_degrees:
            parts.append("x {:.1f}, y {:.1f}".format(*place.to_crs(np.add([pixel], 0.5))[0]))
        return {"text": " · ".join(parts)}

    @route
    def outlines(asked: _Posted) -> object:
        return [*map(state.rings, asked.ids)]

    @route
    def prepare(asked: _Posted) -> None:
        background.look_at(view_of(asked))

    @route
    def decide(asked: _Posted) -> None:
        one = state.as_seen(asked.id, asked.seen)
        if asked.label is None:
            review.reject(one, action=asked.action)
        else:
            review.accept(one, asked.label, action=asked.action)

    @route
    def add(asked: _Posted) -> object:
        plan = plan_of(asked.scene)
        corners = corners_of(asked.where, plan.name, plan.scene.source.raster.size_wh)
        return {
            "id": state.id_of(review.add_in_scene(plan, corners, asked.label or "", asked.action))
        }

    @route
    def undo(asked: _Posted) -> None:
        if review.has_recorded(asked.id):
            review.undo(asked.id)

    @route
    def learn(asked: _Posted) -> None:
        rest = partial(setattr, state, "busy", "Searching the other tiles")
        background.start("Learning", partial(review.learn, view_of(asked), rest))

    @route
    def rest(_: _Posted) -> None:
        background.start("Searching the rest", review.search_the_rest)

    @route
    def export(asked: _Posted) -> None:
        background.start("Writing the files", partial(review.save, checked_formats(asked.formats)))

    @route
    def draw(asked: _Posted) -> None:
        review.draw((review.audit.checked if review.audit else 0) + asked.more)

    @route
    def check(asked: _Posted) -> None:
        review.check_plot(asked.index, [tuple(map(str, row)) for row in asked.seen], asked.action)

    @route
    def aim(asked: _Posted) -> None:
        state.percent = asked.percent

    return app, background


def serve(review: Review, port: int) -> None:
    """Until Ctrl-C, after which the files are brought up to date."""
    app, background = page_of(review)
    with review:
        try:
            server = listening(app, port)
            logger.info("Open %s, and press Ctrl-C here to stop", url_of(server))
            server.serve_forever()
        finally:
            background.stop()
    logger.info("%d marks. Open %s", len(review.result.marks), review.folder / "report.html")
