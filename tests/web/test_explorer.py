import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.browser import browser, served, wait_for  # noqa: F401
from tests.web.pages import COMETS, MARKUP

pytestmark = pytest.mark.slow


class Page:
    def __init__(self, driver):
        self.driver = driver

    def __getitem__(self, selector):
        return wait_for(self.driver, lambda: self.driver.find_element("css selector", selector))

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def shows(self, selector, text):
        wait_for(self.driver, lambda: text in "".join(self.texts(selector)[:1]))

    def paste(self, selector, text):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.driver.execute_script(script, self[selector], text)

    def picture(self):
        return self.driver.execute_script("return document.querySelector('canvas').toDataURL()")


@pytest.fixture
def page(server, browser):  # noqa: F811
    browser.get(server)
    Page(browser).shows("#map-note", "Scroll to zoom")
    yield Page(browser)
    assert browser.get_log("browser") == []


def test_typing_searches_and_a_click_shows_neighbours(page):
    page["#query"].send_keys("ringed gas giant zzz")
    page.shows("#note", "Unknown words: zzz")
    assert page.texts("#results a")[0] == "Saturn" and not page["#vectors-only"].is_displayed()
    assert {chip.split()[0] for chip in page.texts("#results li:first-child .share")} == {"ringed", "gas", "giant"}
    page["#query"].send_keys(Keys.ENTER)
    page.shows("#neighbours a", "Jupiter")
    assert page["#title a"].get_attribute("href") == "https://example.org/saturn"
    page["#neighbours a"].click()
    page.shows("#title", "Jupiter")
    assert page.texts("#title a") == [], "its URL is a script"
    page.driver.back()
    page.shows("#title", "Saturn")


@pytest.mark.parametrize("title", ["<img src=x onerror=alert(1)>", "</script><b>", "AT&T", "100%", "C#", "C++"])
def test_titles_stay_text(page, title):
    page.paste("#query", title)
    page.shows("#results a", title)
    page["#results a"].click()
    page.shows("#title", title)
    assert page.texts("main img, main b") == []


def test_the_map_zooms_and_chooses(page):
    canvas, whole = page["#map"], page.picture()
    ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_element(canvas), 0, -300).perform()
    wait_for(page.driver, lambda: page.picture() != whole)
    page["#zoom-all"].click()
    title, x, y = page.driver.execute_script("return fetch('api/map').then(r => r.json())")[5]
    unit = 0.46 * min(canvas.size.values())
    ActionChains(page.driver).move_to_element_with_offset(canvas, round(x * unit), round(y * unit)).click().perform()
    page.shows("#title", title)


def test_pasted_text_is_marked(page):
    text = "🪐 <b>Is</b> Saturn larger than Jupiter?"
    page.paste("#text", text)
    page.shows("#marked", text)
    assert page.texts("#marked mark") == ["Saturn", "Jupiter"]
    page["#marked mark"].click()
    page.shows("#title", "Saturn")


def test_the_openapi_page_works_offline(page, server):
    page.driver.get(f"{server}/docs")
    page["[data-path='/api/encode']"].click()
    page["button.execute"].click()
    page.shows(".live-responses-table .microlight", '"fingerprint"')


def test_a_linker_alone_and_a_model_alone(page, folders):
    with served("serve", "--linker", folders[1]) as url:
        page.driver.get(url)
        page.paste("#text", "Saturn and Jupiter")
        page.shows("#marked mark", "Saturn")
        assert not page["#query"].is_displayed()
    with served("serve", folders[0]) as url:
        page.driver.get(url)
        page.shows("#map-note", "Scroll to zoom")
        assert "--linker" in page["#text"].get_attribute("placeholder")


@pytest.fixture
def text_page(text_server, page):
    page.driver.get(text_server)
    page.shows("#map-note", "Scroll to zoom")
    return page


def test_a_result_shows_its_place_and_its_matches_as_text(text_page):
    page = text_page
    page.paste("#query", "methnae lakes")
    page.shows("#note", "Read methnae as methane")
    assert page.texts(".excerpt") == [MARKUP] and page.texts(".excerpt mark") == ["methane", "lakes"]
    assert page[".place a"].get_attribute("href") == "https://example.org/planets/saturn#titan"
    assert page.texts(".place bdi") == ["<i>Titan</i>"] and page.texts("main img, main b, main i") == []
    assert not page["#pages"].is_displayed()
    for query, place in (("bookmarklet", "javascript:"), ("phobos", "planets/mars.md")):
        page.paste("#query", query)
        page.shows(".place", place)
        assert page.texts(".place a") == []
    page.paste("#query", "zzzzzz")
    page.shows("#note", "no page matches")
    assert page.texts("#results li") == []


def test_results_come_in_pages(text_page):
    page, seen = text_page, []
    page.paste("#query", "comet")
    for shown in ("1 to 12 of 30", "13 to 24 of 30", "25 to 30 of 30"):
        page.shows("#shown", shown)
        seen += page.texts("#results li > a")
        page["#next"].click()
    assert len(set(seen)) == len(seen) == COMETS and not page["#next"].is_enabled()
    page["#previous"].click()
    page.shows("#shown", "13 to 24")
    page.paste("#query", "red")
    page.shows("#shown", "1 to 12 of 31")


def test_a_folder_filters_and_vectors_rank_alone(text_page):
    page = text_page
    page.paste("#query", "red")
    page["#folder"].send_keys("planets", Keys.ENTER)
    wait_for(page.driver, lambda: sorted(page.texts("#results li > a")) == ["Mars", "Saturn"])
    page["#folder"].send_keys("x", Keys.ENTER)
    page.shows("#error", "no page lies in the folder")
    assert page.texts("#results li") == [] and len(page.driver.get_log("browser")) == 1  # the 400
    page.paste("#folder", "")
    page.shows("#shown", "of 31")
    page["#vectors-only"].click()
    page.shows("#results .share", "red")
    assert page.texts(".excerpt") == []
