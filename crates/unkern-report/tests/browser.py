"""Uses reports in headless Chromium, with real clicks and keys.

    python3 crates/unkern-report/tests/browser.py target/debug/unkern
"""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--window-size=1440,800"]
HOSTILE = "</script><img src=x onerror=\"document.title='taken'\"><!--&amp;"


def setUpModule():
    global browser, folder
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    options = webdriver.ChromeOptions()
    options.binary_location, driver = shutil.which("chromium") or "", shutil.which("chromedriver")
    assert options.binary_location and driver, "these tests need chromium and chromedriver"
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = unittest.enterModuleContext(webdriver.Chrome(options, webdriver.ChromeService(driver)))


def report(source, *options):
    page = folder / f"{len(list(folder.iterdir()))}.html"
    done = subprocess.run([TOOL, "report", source, "-o", page, *options], capture_output=True, check=False)
    assert done.returncode in (0, 3), done.stderr
    return page.as_uri()


def texts(selector):
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def wait(condition):
    WebDriverWait(browser, 30, 0.02).until(lambda _: condition())


def visit(address):
    browser.get("about:blank")
    browser.get(address)
    wait(lambda: texts("#signature") != [""])


def click(selector, text):
    next(it for it in browser.find_elements("css selector", selector) if text in it.text).click()


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def lit():
    return [[it.strip() for it in texts(f"#{pane} .lit[role]")] for pane in ("source", "assembly", "graph")]


class Report(unittest.TestCase):
    def tearDown(self):
        # Errors of the script, and whatever the page tried to load.
        self.assertEqual(browser.get_log("browser"), [])

    def test_each_pane_lights_the_others(self):
        visit(report(EXAMPLES / "saxpy.hsaco"))
        statement = "y[gid] = fma(alpha, x[gid], y[gid]);"
        click("#source .row", "fma(")
        lines, rows, blocks = lit()
        self.assertEqual((lines, len(blocks)), ([statement], 1))
        self.assertLessEqual({"v_fma_f32 v2, s1, v2, v3", "global_store_dword v[0:1], v2, off"}, set(rows))
        self.assertNotIn("s_endpgm", rows)
        click("#assembly .row", "v_cmp_gt_i32")
        self.assertEqual(lit()[0], ["if (gid < n)"])
        self.assertNotEqual(lit()[2], blocks)
        browser.find_elements("css selector", "svg .node")[1].click()
        self.assertEqual((lit()[0], lit()[2]), ([statement], blocks))
        self.assertLess(set(rows), set(lit()[1]))
        self.assertEqual((len(texts("svg .node")), len(texts("svg .edge"))), (3, 3))
        self.assertIn("if", texts("#source .keyword"))
        self.assertIn("s_endpgm", texts("#assembly .operation"))

    def test_a_link_restores_the_selection(self):
        visit(report(EXAMPLES / "reduction.hsaco"))
        click("#source .row", "partial[")
        address, before = browser.current_url, lit()
        self.assertRegex(address, r"#1/L\d+$")
        visit(address)
        self.assertEqual(lit(), before)
        self.assertTrue(all(before))
        self.assertGreater(browser.execute_script("return document.getElementById('assembly').scrollTop"), 0)
        self.assertEqual(len(texts("svg .edge.back")), 1)

    def test_keys_reach_everything(self):
        visit(report(EXAMPLES / "saxpy.hsaco"))
        press(Keys.RIGHT, Keys.END, Keys.UP)
        self.assertIn("fma(", lit()[0][0])
        first = lit()[1][0]
        press(Keys.RIGHT, Keys.DOWN)
        self.assertEqual(lit()[1], [first])
        press(Keys.RIGHT, Keys.END)
        self.assertEqual(lit()[1], ["s_endpgm"])
        press(Keys.ESCAPE)
        self.assertEqual(lit(), [[], [], []])

    def test_themes_follow_the_system_and_the_key(self):
        page, papers = report(EXAMPLES / "saxpy.hsaco"), []
        for scheme in ("dark", "light"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            visit(page)
            for _ in range(2):
                papers.append(browser.execute_script("return getComputedStyle(document.body).backgroundColor"))
                press("t")
        dark, light = "rgb(20, 23, 28)", "rgb(255, 255, 255)"
        self.assertEqual(papers, [dark, light, light, dark])

    def test_verdicts_are_shown_and_searched(self):
        visit(report(EXAMPLES / "saxpy.hsaco", "--verify"))
        self.assertEqual(texts("#functions .status"), ["complete", "same"])
        press("/", "differs")
        self.assertEqual(texts("#count"), ["0 of 1 function"])

    def test_names_stay_text(self):
        name = HOSTILE.replace('"', "\\22")
        source = folder / "<b>.ll"
        source.write_text(f"""target triple = "spir64"
            define spir_kernel void @"{name}"(ptr addrspace(1) %p) {{
              call void asm sideeffect "{name}", ""()
              store i32 1, ptr addrspace(1) %p
              ret void
            }}""")
        visit(report(source))
        self.assertEqual((texts("#functions b"), texts("h1")), ([HOSTILE], ["<b>.ll"]))
        self.assertEqual((texts("img"), browser.title), ([], "<b>.ll · unkern"))
        self.assertEqual(texts("#functions .status"), ["partial"])
        self.assertIn("<img src=x", texts("#notes li")[0])

    def test_a_program_has_an_entry_for_each_function(self):
        source = folder / "two.ll"
        code = b"int twice(int x) { return x * 2; } int main(int n, char **v) { return n > 3 ? twice(n) : 7; }"
        subprocess.run(["clang-19", "-xc", "-S", "-emit-llvm", "-", "-o", source], input=code, check=True)
        visit(report(source))
        self.assertEqual(texts("#functions b"), ["twice", "main", "(declarations)"])
        press("]")
        wait(lambda: "main" in texts("#signature")[0])
        click("#source .row", "twice(")
        self.assertTrue(any(" = call " in row for row in lit()[1]), lit())

    def test_hexagon_packets_light_their_lines(self):
        binary = folder / "fir.o"
        clang = ["clang-19", "--target=hexagon", "-mv67", "-Os", "-ffunction-sections", "-c"]
        subprocess.run([*clang, EXAMPLES / "fir.c", "-o", binary], check=True)
        visit(report(binary, "--kernel", "main"))
        self.assertEqual(texts("#functions b"), ["main", "(declarations)"])
        click("#assembly .row", "<putchar>")
        lines, _, blocks = lit()
        self.assertTrue(len(blocks) == 1 and any("putchar(" in line for line in lines), lit())
        self.assertTrue(texts("svg .edge.back"))

    def test_a_thousand_kernels_make_only_what_is_in_view(self):
        binary = folder / "many.hsaco"
        code = "".join(f"kernel void k{n}(global int *p) {{ p[{n}] = {n}; }}" for n in range(999))
        code += "kernel void long_one(volatile global int *p) {" + "".join(f"*p = {n * n};" for n in range(900)) + "}"
        clang = ["clang-19", "-xcl", "-", "-O1", "-nogpulib", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx900", "-o"]
        subprocess.run([*clang, binary], input=code.encode(), check=True)
        visit(report(binary))
        self.assertEqual(texts("#count"), ["1,000 functions"])
        press("/", "K77", Keys.ENTER, Keys.DOWN)
        wait(lambda: texts("#signature")[0].startswith("k770("))
        self.assertEqual(texts("#count"), ["11 of 1,000 functions"])
        press("/", Keys.ESCAPE, Keys.END)
        wait(lambda: texts("#signature")[0].startswith("long_one("))
        self.assertLess(len(texts(".row")), 1000)
        press(Keys.RIGHT, Keys.END, Keys.UP)
        wait(lambda: lit()[1])
        self.assertIn(hex(899 * 899), lit()[0][0])


if __name__ == "__main__":
    TOOL = sys.argv.pop(1)
    unittest.main()
