"""The pages of `opt --html` and `inspect --html`, in Chromium."""

import subprocess

import pytest
from selenium.webdriver.common.by import By

MARKUP = "</pre></svg><img src=x onerror=alert(1)>"
MODULE = f"""
func.func @f(%x: tensor<64xf32>) -> tensor<64xf32> {{
  %0 = "tf.Neg"(%x) : (tensor<64xf32>) -> tensor<64xf32>
  %1 = "tf.Neg"(%0) : (tensor<64xf32>) -> tensor<64xf32>
  %2 = "tf.Exp"(%1) {{_note = "{MARKUP}"}} : (tensor<64xf32>) -> tensor<64xf32> loc("{MARKUP}")
  %3 = "tf.Tanh"(%2) : (tensor<64xf32>) -> tensor<64xf32> loc("{MARKUP}")
  return %3 : tensor<64xf32>
}}
"""


@pytest.fixture
def show(tenrace, browser, tmp_path):
    def open_page(command, *flags):
        (tmp_path / "in.mlir").write_text(MODULE)
        page = tmp_path / "page.html"
        subprocess.run([tenrace, command, tmp_path / "in.mlir", *flags, "--html", page], check=True)
        browser.get(page.as_uri())
        assert not browser.find_elements(By.CSS_SELECTOR, "img, [src], [href]")
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    return open_page


def test_passes_stand_side_by_side_and_a_value_is_followed(show):
    find = show("opt", "-cse", "-canonicalize")
    before, unchanged, after = find("details")
    assert [column.get_attribute("open") for column in (before, unchanged, after)] == ["true", None, "true"]
    assert before.rect["y"] == after.rect["y"] and before.rect["x"] < after.rect["x"]
    assert sum("tf.Neg" in line.text for line in find("del")) == 2
    [added] = find("ins")
    assert "tf.Exp" in added.text and MARKUP in added.text
    result = added.find_element(By.TAG_NAME, "span")
    result.click()
    assert {value.get_attribute("textContent") for value in find(".chosen")} == {result.text}
    assert len(before.find_elements(By.CLASS_NAME, "chosen")) == 2
    result.click()
    assert not find(".chosen")


def test_the_graph_shows_which_ops_share_a_kernel(show):
    find = show("inspect")
    [step] = find("tr[data-key]")
    assert "100.0%" in step.text and "tanh" in step.text
    step.click()
    assert [box.text for box in find("g.chosen text:first-of-type")] == ["tf.Exp · 0", "tf.Tanh · 0"]
    assert len(find("svg path")) == 1
    assert len({title.get_attribute("textContent").split("(tf.")[0] for title in find("g title")}) == 2
