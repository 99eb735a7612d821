"""A night's news as Prefect events, and the automations that send alerts and failures on."""

from collections.abc import Mapping
from typing import cast
from urllib.parse import urlsplit
from uuid import UUID

from prefect import get_client
from prefect.blocks.webhook import Webhook
from prefect.events import emit_event
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import AutomationCore, EventTrigger

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.storage import storage_errors
from skytally.pipeline.flow_run import FlowRun

WEBHOOK = "SKYTALLY_WEBHOOK"
ALERT, SET_ASIDE, UNLIKE = "skytally.alert", "skytally.image.set-aside", "skytally.imagery.unlike"

_BLOCK = "skytally"
_MOST_NAMED = 20
# Chat services show `text`. `tojson` keeps a file's name or a label from ending its string.
_PAYLOADS = {
    "SkyTally's alerts": "{{ event.payload | tojson }}",
    "SkyTally's failures": (
        '{"text": {{ (flow.name ~ " failed: " ~ flow_run.state.message) | replace("<", "&lt;") '
        '| tojson }}, "url": {{ flow_run | ui_url | tojson }}}'
    ),
}
_EVENTS = {
    "SkyTally's alerts": {ALERT},
    "SkyTally's failures": {f"prefect.flow-run.{end}" for end in ("Failed", "Crashed", "TimedOut")},
}


def emit_news(run: FlowRun) -> None:
    assert run.night is not None
    source, batch = run.night.mirror.shown, run.night.batch

    def emit(event: str, text: str, details: Mapping[str, object]) -> None:
        resource = {"prefect.resource.id": f"skytally.source.{digest(source)[:8]}"}
        # In a chat service, a name such as <!channel> would call everyone.
        text = f"{run.source_name}: {text}".replace("<", "&lt;")
        payload = {"text": text, "source": source, "url": run.url, **details}
        emit_event(event, resource | {"prefect.resource.name": source}, payload=payload)

    for alert in run.night.alerts:
        point = alert.point
        about = {"date": str(point.date), "label": point.label, "zone": point.zone}
        emit(ALERT, alert.text, about | {"count": point.count, "rule": alert.condition})
    unlike = [image for image in batch.new if image.unlike]
    news = {SET_ASIDE: (batch.aside, "set aside"), UNLIKE: (unlike, "unlike the usual imagery")}
    for event, (images, what) in news.items():
        if images:
            names = [image.name for image in images[:_MOST_NAMED]]
            emit(event, f"{len(images)} images are {what}", {"images": names})


def check_webhook(url: str) -> None:
    if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).netloc):
        raise InputError(f"{WEBHOOK}: is no web address; begin it with https://, or unset it")


def register_automations(url: str) -> None:
    """Have the server post alerts and failures to the URL, or with none, to nowhere."""
    with (
        storage_errors("Prefect", "did not take the automations", "see its log"),
        get_client(sync_client=True) as client,
    ):
        known = {automation.name: automation.id for automation in client.read_automations()}
        if not url:
            for name in _EVENTS.keys() & known:
                client.delete_automation(known[name])
            return
        settings = {"url": url, "headers": {"Content-Type": "application/json"}}
        block = cast(UUID, Webhook.model_validate(settings).save(_BLOCK, overwrite=True))
        # Those that are there stay, or the failure of a run that a restart cut off could be missed.
        for name in sorted(_EVENTS.keys() - known):
            # An event of each run or source is an alert of its own.
            trigger = EventTrigger(expect=_EVENTS[name], for_each={"prefect.resource.id"})
            action = CallWebhook(block_document_id=block, payload=_PAYLOADS[name])
            client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[action]))
