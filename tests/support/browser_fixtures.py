"""Headless Chromium, and the pages served on loopback."""

import asyncio
import functools
import shutil
import threading

import pytest
from aiohttp import web

from runner.app import App
from runner.config.load import load_settings
from runner.service.web.site import create_site
from tests.support.published import npm_package

TOKEN = "a-token-for-the-tests"


def visit(page, url):
    """Signs in with the service's token on the way."""
    page.goto(f"{url}{'&' if '?' in url else '?'}token={TOKEN}")
    assert page.url == url


def update(page):
    """One live update, now."""
    page.evaluate("import('/static/updates.js').then(updates => updates.refresh())")


@functools.cache
def _axe_source():
    return (npm_package("axe-core", "4.14.1") / "axe.min.js").read_text()


def axe(page):
    """The serious and critical findings of axe-core on the page as it is now, light and dark."""
    page.evaluate(_axe_source())
    findings = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        # Its preloading fetches styles, which a saved page's content security policy forbids.
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        findings += [
            f"{scheme}: {rule['id']} at {node['target']}: {node['failureSummary']}"
            for rule in found["violations"]
            for node in rule["nodes"]
            if node["impact"] in {"serious", "critical"}
        ]
    return findings


def sideways(page, width=390):
    """The elements that stick out, if the page scrolls sideways at a phone's width."""
    before = page.viewport_size
    page.set_viewport_size({"width": width, "height": 800})
    found = page.evaluate(
        """width => document.documentElement.scrollWidth <= width ? [] : [
            `The page is ${document.documentElement.scrollWidth} wide.`,
            ...[...document.querySelectorAll("body *")]
                .filter(node => node.getBoundingClientRect().right > width)
                .slice(0, 5).map(node => node.outerHTML.slice(0, 120))]""",
        width,
    )
    page.set_viewport_size(before)
    return found


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright's event loop holds this thread, no async test can run."""
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.fail("The browser tests need Chromium. Install the `chromium` package.", pytrace=False)
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content security policy had to block."""
    context = browser.new_context()
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def pages_url(state):
    """The pages alone, with no queue behind them, so that a test's tasks stay as it wrote them."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def on_loop(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

    async def start():
        runner = web.AppRunner(
            create_site(lambda: App(load_settings()), load_settings().service, TOKEN), access_log=None
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    try:
        runner = on_loop(start())
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        on_loop(runner.cleanup())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
