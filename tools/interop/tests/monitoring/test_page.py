"""The status page in headless Chromium. Screenshots go to target/interop/screenshots."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event

import pytest

from interop import programs
from interop.browser import Browser
from interop.monitoring import Watched, fetch, need
from interop.servers import Kind, wait_for

pytestmark = pytest.mark.slow
SECRET = "<img src=x onerror=alert(1)>private"


@pytest.fixture
def browser(tmp_path):
    need("chromium=chromium")
    with closing(Browser(tmp_path / "profile")) as browser:
        yield browser
        assert [e for e in browser.events if e["method"] == "Runtime.exceptionThrown"] == []


def screenshot(browser, name):
    directory = programs.BUILD / "screenshots"
    directory.mkdir(exist_ok=True)
    browser.screenshot(directory / f"{name}.png")


def work(client, stop):
    while not stop.is_set():
        requests = [client.get_async(f"/{SECRET}") for _ in range(7)]
        for request in [*requests, client.set_async(f"/{SECRET}", SECRET.encode())]:
            request.get()


def test_the_page_follows_an_ensemble_through_load_and_failures(browser, tmp_path, connect):
    def shows(selector, is_right):
        wait_for(f"{selector} to be right", lambda: is_right(browser.texts(selector)))

    with Watched(Kind.ZABRA, tmp_path, 3, {}) as cluster:
        leader = cluster.leader()
        with ExitStack() as stack:
            clients = [connect(stack, leader) for _ in range(3)]
            clients[1].add_auth("digest", f"{SECRET}:password")
            clients[1].create(f"/{SECRET}", SECRET.encode())
            stop, workers = Event(), stack.enter_context(ThreadPoolExecutor())
            stack.callback(stop.set)
            workers.submit(work, clients[1], stop)

            browser.visit(cluster.url(leader))
            shows("#state", lambda texts: texts == ["leader"])
            shows("#members .badge", lambda texts: texts == ["in sync"] * 3)
            roles = browser.texts("#members td:nth-child(3)")
            assert roles == ["leader" if one is leader else "follower" for one in cluster.members]
            points = "document.querySelector('#rates polyline').points.length"
            wait_for("a curve", lambda: browser.evaluate(points) > 10)
            reads, writes = (int(text.replace(",", "")) for text in browser.texts("#rates dd"))
            assert reads > writes > 0
            assert "\N{EN DASH}" not in browser.texts("#latencies td, #threads td")
            sessions = browser.texts("#clients td:nth-child(2)")
            assert (len(sessions), sessions[0]) == (3, hex(clients[1].client_id[0] % 2**64))
            assert "private" not in browser.evaluate("document.documentElement.outerHTML")
            assert b"private" not in fetch(cluster.url(leader, "/status.json"))[1]
            screenshot(browser, "leader")

        assert [e for e in browser.events if e["method"] == "Log.entryAdded"] == []
        sent = [e for e in browser.events if e["method"] == "Network.requestWillBeSent"]
        urls = {event["params"]["request"]["url"] for event in sent}
        assert urls - {"data:,"} == {cluster.url(leader), cluster.url(leader, "/status.json")}

        browser.visit(cluster.url(leader), scheme="dark")
        cluster.follower().kill()
        shows("#members .bad", lambda texts: texts == ["not connected"])
        screenshot(browser, "degraded")
        cluster.follower().kill()
        shows("#trouble", lambda texts: texts == ["It has no leader, and serves nobody."])
        leader.kill()
        shows("#state", lambda texts: texts == ["no answer"])
        cluster.heal()
        shows("#state", lambda texts: texts in [["leader"], ["follower"]])


def test_text_stays_text_and_a_phone_needs_no_scrolling_sideways(browser, tmp_path):
    with Watched(Kind.ZABRA, tmp_path, 1, {}) as cluster:
        browser.visit(cluster.url(cluster.leader()), width=390)
        wait_for("the role", lambda: browser.texts("#state") == ["standalone"])
        assert browser.evaluate("document.documentElement.scrollWidth") == 390
        screenshot(browser, "phone")

        # No field holds a client's text today. This is for the day that one does.
        browser.evaluate(f"""
            const real = fetch, odd = {SECRET!r};
            const client = {{address: odd, session: odd, last_operation: odd}};
            const marked = (status) => Response.json({{...status, host: odd, clients: [client]}});
            fetch = async (url) => marked(await (await real(url)).json());
        """)
        wait_for("the text", lambda: browser.texts("#who, #clients .code") == [SECRET] * 3)
        assert browser.texts("img") == []
