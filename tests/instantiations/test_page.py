"""The annotation page in a real browser, against the real command."""

import json
import socket

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.browser import browser, served, wait_for  # noqa: F401
from tests.instantiations.news import EU, answers, story

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("english")]
UK = "several EU countries", "the UK"


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder, self.out = driver, folder, folder / "mine.jsonl"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    def serving(self, *texts, title="t", options=()):
        """Always on one port, as when the command is started again under an open tab."""
        path = self.folder / "texts.jsonl"
        path.write_text("".join(json.dumps({"title": title, "text": text}) + "\n" for text in texts))
        return served("instantiations", "annotate", path, "--out", self.out, *options, port=self.port)

    def open(self, url):
        self.driver.get(url)
        self.shows("count", " of ")

    def shows(self, name, text):
        wait_for(self.driver, lambda: text in self.driver.find_element("id", name).text)

    def press(self, key):
        ActionChains(self.driver).send_keys(key).perform()

    def button(self, answer):
        return self.driver.find_element("css selector", f"[data-answer={answer}]")


@pytest.fixture
def page(browser, tmp_path):  # noqa: F811
    return Page(browser, tmp_path)


def test_each_key_shows_what_it_did_and_asks_before_reversing(page):
    title = "<img src=x onerror=alert(1)>"
    with page.serving(f"😀 <b>\n\n{EU}", title=title) as url:
        page.driver.get_log("browser")
        page.open(url)
        while "the UK a member of several" not in page.driver.find_element("id", "question").text:
            count = page.driver.find_element("id", "count").text
            page.press("n")
            wait_for(page.driver, lambda count=count: page.driver.find_element("id", "count").text != count)
        assert page.driver.find_element("id", "title").text == title
        assert page.driver.find_element("css selector", "#passage .item").text == "the UK"
        page.press("n")
        page.shows("outcome", "Saved: No for “the UK”")
        page.press("u")
        page.shows("outcome", "Undone: No for “the UK”")
        page.press("Y")
        page.shows("last", "U would undo: Yes for “the UK”")
        assert not page.driver.find_elements("css selector", "img, b")
        assert page.driver.get_log("browser") == []

        before = answers(page.out)
        for refusal in (Keys.ESCAPE, Keys.ENTER):
            page.press("s")
            page.shows("reversed", "“the UK” among “several EU countries”")
            page.press("y" + refusal)
            wait_for(page.driver, lambda: not page.driver.find_element("id", "confirm").is_displayed())
            assert answers(page.out) == before and before[UK]
        page.press("s")
        page.shows("reversed", "the UK")
        page.press("c")
        page.shows("outcome", "1 changed from Yes")
        assert not any(answers(page.out).values())


def test_a_restart_under_an_open_tab_and_a_second_tab(page):
    with page.serving(EU) as url:
        page.open(url)
        page.press("y")
        page.shows("question", "Is rates a subset of several EU countries?")
    page.press("n")
    page.shows("problem", "Not saved: the command is not running")
    with page.serving("The dogs slept. A cat is ill.", EU):
        page.press("n")
        page.shows("problem", "Not saved: this page was out of date")
        page.shows("question", "Is A cat a member of The dogs?")
        assert answers(page.out) == {UK: True}

        first = page.driver.current_window_handle
        page.driver.switch_to.new_window()
        page.open(url)
        page.press("n")
        page.shows("count", "2 of")
        page.driver.close()
        page.driver.switch_to.window(first)
        page.press("u")
        page.shows("count", "2 of")
        page.shows("problem", "another window")
        assert answers(page.out) == {UK: True, ("The dogs", "A cat"): False}


def test_one_gesture_gives_one_answer(page):
    def press_key(repeat):
        event = {"type": "keyDown", "key": "n", "autoRepeat": repeat}
        page.driver.execute_cdp_cmd("Input.dispatchKeyEvent", event)

    with page.serving(story(1)["text"], options=["--likeliest-first"]) as url:
        page.open(url)
        # The pause lets the next pair appear between the two clicks, as it does for a person.
        ActionChains(page.driver).click(page.button("no")).pause(0.1).click().perform()
        page.shows("problem", "double click")
        page.shows("count", "1 of")
        press_key(repeat=False)
        page.shows("count", "2 of")
        for _ in range(3):
            press_key(repeat=True)
        page.driver.execute_script("arguments[0].click(); arguments[0].click()", page.button("yes"))
        page.shows("problem", "before its pair was on screen")
        page.shows("outcome", "Saved: Yes")
        assert list(answers(page.out).values()) == [False, False, True]
