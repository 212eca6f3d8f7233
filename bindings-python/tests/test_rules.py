"""Catalogs, masks and tenants."""

import json
import pickle
import sqlite3
from contextlib import closing
from enum import Enum

import pytest
import sandal_db
from sandal_db import Approval, BlockedError, ConfigError, Guard, UsageError, connect
from support import ROOT

EXAMPLE = ROOT / "bindings-python/examples/support_agent"
POLICY = EXAMPLE / "policy.toml"
KEY = "0123456789abcdef"


@pytest.fixture
def shops(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shops.db")) as plain:
        plain.executescript((EXAMPLE / "shop.sql").read_text())
    return tmp_path / "shops.db"


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
def test_a_guard_with_a_catalog_knows_the_columns(dialect, shared, tmp_path):
    access = {"deny_columns": ["*.external_id"]}
    with connect(shared(dialect), access=access, placeholders="pyformat") as db:
        connected, catalog = db.guard(), db.catalog()
    (tmp_path / "catalog.json").write_text(json.dumps(catalog, indent=1), encoding="utf-16")
    saved = Guard(dialect, catalog=tmp_path / "catalog.json", access=access, placeholders="pyformat")
    (tmp_path / "catalog.json").unlink()
    for guard in (connected, saved, pickle.loads(pickle.dumps(saved))):
        verdict = guard.check("SELECT * FROM users WHERE id = %s")
        assert (verdict.tables, verdict.findings[0].rule) == (["users"], "columns-left-out")
        assert "email" in verdict.query and "external_id" not in verdict.query
        (finding,) = guard.check("SELECT emial FROM users").findings
        assert finding.rule == "unknown-column" and "email" in finding.hint

    for options, cause in [
        ({"catalog": tmp_path / "catalog.json"}, "cannot read the catalog"),
        ({"catalog": {**catalog, "version": 99}}, "version 99"),
        ({"catalog": {**catalog, "dialect": "mongodb"}}, "mongodb"),
        ({"catalog": 7}, "`int`"),
        ({"catalog": catalog, "access": {"deny_columns": ["users.extrnal_id"]}}, "external_id"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            Guard(dialect, **options)


def test_a_guard_filters_for_the_tenant_of_each_check(shops):
    with connect(shops, POLICY) as db, closing(sqlite3.connect(shops)) as plain:
        guard, second = db.guard(), pickle.loads(pickle.dumps(db.with_context(tenant=2).guard()))
        query = "SELECT id FROM addresses ORDER BY id"
        for tenant, rows in [(1, [(1,), (2,)]), ("2", [(3,)]), (Enum("Shop", "books").books, [(1,), (2,)])]:
            assert plain.execute(guard.enforce(query, tenant=tenant)).fetchall() == rows
        assert plain.execute(second.enforce(query)).fetchall() == [(3,)]
        assert not guard.check(query) and not guard.check(query, tenant="1 OR 1 = 1")
        for unfit in (True, 1.0, [1]):
            with pytest.raises(UsageError):
                guard.check(query, tenant=unfit)
        assert not second.check("SELECT email FROM customers")
        assert db.with_context(tenant=2, unmasked=True).guard().check("SELECT email FROM customers")


def test_each_view_of_a_connection_has_its_own_tenant_and_masks(shops):
    query = "SELECT email, phone FROM customers ORDER BY id LIMIT 1"
    with (
        connect(shops, POLICY, key=KEY) as db,
        connect(shops, POLICY, key=KEY) as same,
        connect(shops, POLICY) as other,
    ):
        first = db.with_context(tenant=1)
        ((token, phone),) = first.query(query).rows
        assert (token[:4], phone) == ("tok_", "***0001")
        assert list(first.with_context(tenant=2).stream(query)) == [(token, "***0003")]
        assert [each.with_context(tenant=1).query(query).rows[0][0] == token for each in (same, other)] == [True, False]
        assert first.with_context(unmasked=True).query(query).rows == [("one@example.test", "+15550100001")]
        masks = {column.name: column.mask for column in first.schema("customers").tables[0].columns}
        assert (masks["email"].show, masks["email"].lookup, masks["name"]) == ("token", True, None)
        with pytest.raises(BlockedError):
            db.query(query)

        preview = first.preview("UPDATE addresses SET street = 'x' WHERE id IN (1, 3)")
        with pytest.raises(sandal_db.ApprovalError, match="tenant"):
            first.with_context(tenant=2).execute(preview, Approval(by="ana"))
        assert first.execute(preview, Approval(by="ana")).affected == 1
        assert KEY not in repr(vars(db))
    with pytest.raises(ConfigError, match="at least"):
        connect(shops, POLICY, key="short")


def test_a_domain_tool_may_read(shops):
    statement = "SELECT id, phone FROM customers WHERE phone = :phone"
    tool = {"description": "Finds a caller", "statement": statement, "trusted": True, "arguments": {"phone": {}}}
    with connect(shops, POLICY, tools={"find": tool}, context={"tenant": 1}) as db:
        assert db.call_tool("find", {"phone": "+15550100002"}).rows == [(2, "***0002")]
        assert db.call_tool("find", {"phone": "+15550100003"}).rows == []
