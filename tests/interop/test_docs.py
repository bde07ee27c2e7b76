"""The recipes in the README and in docs/, run as they are written."""

import json
import os
import re
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pytest

from services.lake import REPOSITORY
from support.cluster import Cluster

BIG = 2**60 + 1


def blocks(page, language):
    text = (REPOSITORY / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_python(source, folder):
    (folder / "recipe.py").write_text(source)
    return runpy.run_path(str(folder / "recipe.py"))


@pytest.fixture
def grown_orders(new_lake, monkeypatch):
    """A table with a tombstone, and a column that its first file lacks."""
    lake = new_lake()
    properties = {"id": {"type": "integer"}}
    for records in (
        [("a", '{"id": 1}'), ("b", '{"id": 2}')],
        [("a", f'{{"id": 3, "points": {BIG}}}'), ("b", None)],
    ):
        schema = {"type": "object", "properties": properties}
        (lake.schemas / "orders.json").write_text(json.dumps(schema))
        Cluster(lake.start().bootstrap).produce("orders", records)
        lake.stop()
        properties["points"] = {"type": "integer"}
    monkeypatch.chdir(lake.folder)


def run_in_shell(script, folder, **env):
    """Runs a script that finds `lake` on its path, and returns its output."""
    with tempfile.TemporaryDirectory() as programs:
        (Path(programs) / "lake").symlink_to(os.environ["LAKE"])
        env["PATH"] = f"{programs}:{os.environ['PATH']}"
        return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=env, text=True)


def test_readme_demo_ends_with_a_query_that_sums_every_order(tmp_path):
    demo = blocks("README.md", "sh")[0].replace("cargo run --release --", "lake")
    said = run_in_shell(demo, tmp_path)
    (query,) = re.findall(r'duckdb -c ".*?"', said, re.DOTALL)
    rows = json.loads(run_in_shell(query.replace("duckdb", "duckdb -json"), tmp_path))
    assert sum(row["orders"] for row in rows) == 50_000
    revenue = f"{sum(row['revenue'] for row in rows):.2f}"
    assert said.count(revenue) == 2, said


def test_readme_loads_and_sums_the_sample_orders(lake, monkeypatch):
    # CI runs the tests, scripts/check-install installs, and the fixture is `lake broker`.
    _demo, *elsewhere, produce = blocks("README.md", "sh")
    assert elsewhere == [
        "cargo test --workspace\n",
        "cargo install --locked --path .\n",
        "lake broker\n",
    ]
    shutil.copytree(REPOSITORY / "etc/data", lake.folder / "etc/data")
    run_in_shell(produce, lake.folder, BROKER=lake.bootstrap)
    monkeypatch.chdir(lake.folder)
    expected = {}
    for line in (REPOSITORY / "etc/data/orders.jsonl").read_text().splitlines():
        order = json.loads(line)
        expected[order["category"]] = expected.get(order["category"], 0) + order["total_amount"]
    (query,) = blocks("README.md", "sql")
    assert dict(duckdb.sql(query).fetchall()) == pytest.approx(expected)


def test_duckdb_recipes_see_later_columns_and_no_tombstones(grown_orders):
    every, current = (
        duckdb.sql(query).select("id, points").order("id").fetchall()
        for query in blocks("docs/querying.md", "sql")
    )
    assert every == [(1, None), (2, None), (3, BIG)]
    assert current == [(3, BIG)]


def test_pandas_recipe_keeps_integers_exact(grown_orders, tmp_path):
    (recipe,) = blocks("docs/querying.md", "python")
    names = run_python(recipe, tmp_path)
    assert list(names["orders"]["id"]) == [1, 2, 3]
    assert list(names["orders"]["points"].dropna()) == [BIG]


def test_transaction_example_commits(lake):
    (example,) = blocks("docs/transactions.md", "python")
    run_python(example.replace("localhost:9092", lake.bootstrap), lake.folder)
    assert json.loads(lake.run("cat", "consume", "invoices"))[0]["value"] == {"cents": 250}


def test_registry_example_lands(lake):
    (example,) = blocks("docs/registry.md", "python")
    example = example.replace("localhost:9092", lake.bootstrap).replace("localhost:8081", lake.http)
    run_python(example, lake.folder)
    lake.flush()
    assert duckdb.sql(f"SELECT fare FROM '{lake.table('rides')}/*/*.parquet'").fetchall() == [
        (12.5,)
    ]


def test_links_lead_to_pages_and_headings_that_exist():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    links = [
        (page, *link)
        for page in pages
        for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())
    ]
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
        assert anchor in ["", *anchors], f"{page.name} links to {path}#{anchor}"
    in_readme = {REPOSITORY / path for page, path, _ in links if page == pages[0]}
    assert in_readme >= set(pages[1:])


def test_iceberg_recipes_read_the_sample_orders(new_lake, duckdb_iceberg, monkeypatch):
    lake = new_lake(LAKE_FORMAT="iceberg").start()
    sample = REPOSITORY / "etc/data/orders.jsonl"
    lake.run("cat", "produce", "orders", sample)
    orders = [json.loads(line) for line in sample.read_text().splitlines()]
    (sql,), (python,) = (blocks("docs/iceberg.md", language) for language in ("sql", "python"))
    sums = duckdb_iceberg(sql.replace("'lake/", f"'{lake.folder}/lake/"))
    total = sum(order["total_amount"] for order in orders)
    assert sum(amount for _, amount in sums) == pytest.approx(total)
    monkeypatch.chdir(lake.folder)
    frame = run_python(python, lake.folder)["orders"]
    assert len(frame) == sum(order["quantity"] > 1 for order in orders)
