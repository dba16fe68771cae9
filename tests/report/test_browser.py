"""Test the report and the supplement in headless Chromium."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from studies import read_tsv

FIND_LAYOUT_FAULTS_JS = Path(__file__).with_name("layout.js").read_text()


def open_page(browser, page, width=1200):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    for log in ("browser", "performance"):
        browser.get_log(log)
    browser.get(page.as_uri())


def find_table(browser, title):
    return browser.find_element(By.XPATH, f"//h4[contains(., '{title}')]/..")


def read_column(table, number):
    cells = table.find_elements(By.CSS_SELECTOR, f"tr:not([hidden]) td:nth-child({number})")
    return [cell.get_attribute("data-value") or cell.get_attribute("textContent") for cell in cells]


def test_the_page_logs_no_error_and_requests_nothing(browser, any_study):
    open_page(browser, any_study.page)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [
        event["params"] for event in events if event["method"] == "Network.requestWillBeSent"
    ]
    urls = {
        request["request"]["url"]
        for request in requests
        if request["documentURL"].startswith("file:")
    }
    assert {url for url in urls if not url.startswith("data:")} == {any_study.page.as_uri()}
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(("name", "width"), [("page", 390), ("page", 1200), ("supplement", 390)])
def test_no_text_overlaps_or_is_cut_off(browser, any_study, name, width):
    open_page(browser, getattr(any_study, name), width)
    assert browser.execute_script(FIND_LAYOUT_FAULTS_JS) == []


def test_a_click_sorts_a_table_by_number_and_another_reverses_it(browser, study_run):
    open_page(browser, study_run("two_classes").page)
    table = find_table(browser, "top features")
    before = [float(value) for value in read_column(table, 4)]
    numbers = [value for value in before if value == value]
    assert numbers not in (sorted(numbers), sorted(numbers, reverse=True))
    for reverse in (False, True):
        table.find_element(By.XPATH, ".//button[.='Effect']").click()
        *after, covariate = read_column(table, 4)
        assert [float(value) for value in after] == sorted(numbers, reverse=reverse)
        assert covariate == "nan"


@pytest.mark.parametrize(
    ("query", "expected"),
    [("ALERT", ["<script>alert(1)</script>"]), (" g0007 ", ["g0007"]), ("absent", [])],
)
def test_search_filters_rows_or_shows_the_no_match_hint(browser, study_run, query, expected):
    open_page(browser, study_run("two_classes").page)
    table = find_table(browser, "top features")
    table.find_element(By.TAG_NAME, "input").send_keys(query)
    assert read_column(table, 1) == expected
    assert ("associations.tsv" in table.text) == (not expected)


def download_file(browser, directory, name):
    button = browser.find_element(By.CSS_SELECTOR, f'[data-save="{name}"]')
    browser.execute_script("arguments[0].click()", button)
    file = directory / name
    WebDriverWait(browser, 20, 0.02).until(lambda _: file.exists() and file.stat().st_size)
    return file


def open_standalone_copy(browser, page, directory):
    """Open a copy of `page` in the empty `directory`, and direct downloads there."""
    download_settings = {"behavior": "allow", "downloadPath": str(directory)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", download_settings)
    open_page(browser, Path(shutil.copy(page, directory)))


def read_svg_texts(svg):
    return [text.text for text in ElementTree.parse(svg).findall(".//{*}text")]


@pytest.mark.parametrize("name", ["page", "supplement"])
def test_figures_and_tables_download_from_a_standalone_page(
    browser, study_run, special_names, tmp_path, name
):
    study = study_run("two_classes")
    open_standalone_copy(browser, getattr(study, name), tmp_path)
    for stem in ("roc", "importance"):
        saved = study.output_directory / "figures" / f"{stem}.tsv"
        assert download_file(browser, tmp_path, saved.name).read_bytes() == saved.read_bytes()
        assert read_svg_texts(download_file(browser, tmp_path, f"{stem}.svg")) == read_svg_texts(
            saved.with_suffix(".svg")
        )
    assert special_names["features"][3] in read_svg_texts(tmp_path / "importance.svg")

    pixels = imread(download_file(browser, tmp_path, "roc.png"))
    assert pixels.shape[1] > 2500 and 0.02 < np.mean(pixels[..., 0] < 0.9) < 0.5

    downloaded = read_tsv(download_file(browser, tmp_path, "models-side-by-side.tsv")).set_index(
        "Model"
    )
    metrics = read_tsv(study.output_directory / "metrics.tsv")
    aucs = metrics.query("cohort == 'cv' and subset == 'all' and metric == 'roc_auc'")
    assert downloaded["AUC"].to_dict() == aucs.set_index("model")["estimate"].to_dict()
    assert browser.get_log("browser") == []


def test_a_cohorts_predictions_download_from_the_report(browser, study_run, tmp_path):
    study = study_run("regression")
    open_standalone_copy(browser, study.page, tmp_path)
    file = download_file(browser, tmp_path, "cohort-1-new-predictions.tsv")
    assert (
        file.read_bytes() == (study.output_directory / "cohorts/new/predictions.tsv").read_bytes()
    )


def test_no_text_of_an_exported_figure_overlaps_or_is_cut_off(browser, study_run, tmp_path):
    files = sorted((study_run("twelve_classes").output_directory / "figures").glob("*.svg"))
    figures = [f'<figure id="{f.stem}">{f.read_text(encoding="utf-8")}</figure>' for f in files]
    page = tmp_path / "exported.html"
    page.write_text('<meta charset="utf-8">' + "".join(figures), encoding="utf-8")
    open_page(browser, page, 4000)
    assert browser.execute_script(FIND_LAYOUT_FAULTS_JS) == []


def test_the_copy_button_copies_the_methods_text(browser, study_run):
    open_page(browser, study_run("one_feature").page)
    browser.execute_script("navigator.clipboard.writeText = async (text) => (window.copied = text)")
    button = browser.find_element(By.CSS_SELECTOR, "[data-copy]")
    browser.execute_script("arguments[0].click()", button)
    copied = browser.execute_script("return window.copied")
    assert copied.startswith("We predicted y") and "BMC Bioinformatics" in copied


def test_the_first_column_is_sticky_in_a_narrow_viewport(browser, study_run):
    open_page(browser, study_run("two_classes").page, 390)
    frame = find_table(browser, "Models side by side").find_element(By.CLASS_NAME, "scroll")
    assert browser.execute_script(
        "arguments[0].scrollLeft = 999; return arguments[0].scrollLeft", frame
    )
    assert frame.find_element(By.TAG_NAME, "td").rect["x"] == pytest.approx(frame.rect["x"], abs=1)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on the PATH")
@pytest.mark.parametrize("name", ["page", "supplement"])
def test_a_printed_page_has_every_row_and_every_collapsed_section(browser, study_run, name):
    open_page(browser, getattr(study_run("two_classes"), name))
    features = [
        feature
        for feature in read_column(find_table(browser, "top features"), 1)
        if feature[0] == "g"
    ]
    titles = [h4.get_attribute("textContent") for h4 in browser.find_elements(By.TAG_NAME, "h4")]
    pdf = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", {})["data"])
    command = ["pdftotext", "-layout", "-", "-"]
    printed = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
    rows = re.findall(r"^\s*(g\d{4}) +[\d.]+% +(?:higher|lower)", printed, re.MULTILINE)
    assert len(features) > 15 and rows == features
    assert "Inputs of each job" in titles and all(title in printed for title in titles)
    assert bool(re.search(r"\bs\d{3}\b", printed)) == (name == "page")
    assert ("27c" in printed) == (name == "supplement")


def test_markup_in_names_is_escaped(browser, study_run, special_names):
    open_page(browser, study_run("two_classes").page)
    assert (
        browser.title == browser.find_element(By.TAG_NAME, "h1").text == "</title><h1>Trial & error"
    )
    assert read_column(find_table(browser, "Class by class"), 1) == special_names["classes"]
    assert f"{special_names['confounder']}listed" in read_column(
        find_table(browser, "Possible confounders"), 1
    )
    expected = {name.replace("\x07", "\ufffd") for name in special_names["features"]}
    assert expected <= set(read_column(find_table(browser, "top features"), 1))
    injected_selector = "main script, u, i:not(.swatch), b:not(.tiles b)"
    assert browser.find_elements(By.CSS_SELECTOR, injected_selector) == []
