"""DB-API and SQLAlchemy, as pandas, Polars and the ORM use them."""

import sqlite3
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import lakebed
from lakebed import dbapi


@pytest.fixture
def engine(tmp_path):
    engine = sa.create_engine(f"lakebed:///{tmp_path / 'lake'}")
    yield engine
    engine.dispose()


def cursor_story(connection):
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9))")
    story = [cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2, "it's ?"), (3, None)]).rowcount]
    connection.commit()
    story.append(cursor.execute("DELETE FROM t WHERE id > :id", {"id": 1}).rowcount)
    connection.rollback()
    cursor.execute("SELECT id, name FROM t ORDER BY id")
    story.append([column[0] for column in cursor.description])
    return [*story, cursor.fetchone(), cursor.fetchmany(1), cursor.fetchall(), cursor.fetchone()]


def test_a_cursor_behaves_as_that_of_sqlite(tmp_path):
    with lakebed.connect(tmp_path / "lake") as connection:
        assert cursor_story(connection) == cursor_story(sqlite3.connect(":memory:"))


def test_errors_have_the_classes_of_the_standard(lake, users):
    with lakebed.connect(lake) as connection:
        with pytest.raises(dbapi.IntegrityError):
            connection.execute("INSERT INTO users VALUES (1, 'Rome')")
        with pytest.raises(dbapi.ProgrammingError, match="line 1"):
            connection.execute("SELECT nothing FROM users")
    with pytest.raises(dbapi.InterfaceError):
        connection.cursor()


def test_others_see_a_write_only_after_the_commit(lake, users):
    with lakebed.connect(lake) as connection:
        connection.execute("DELETE FROM users")
        assert users.scan().to_arrow().num_rows == 3
    assert users.scan().to_arrow().num_rows == 0


@pytest.mark.parametrize("method", [None, "multi"])
def test_a_frame_survives_to_sql_and_read_sql(engine, method):
    frame = pd.DataFrame(
        {
            "whole": [1, 2**60],
            'odd "name': ["a'; DROP TABLE t; --", None],
            "share": [0.1, None],
            "seen": pd.to_datetime(["2024-02-29 10:00:00.000123", None]).as_unit("us"),
            "flag": [True, False],
        }
    )
    frame.to_sql("t", engine, index=False, method=method)
    pd.testing.assert_frame_equal(pd.read_sql("SELECT * FROM t ORDER BY whole", engine), frame)
    frame.to_sql("t", engine, if_exists="append", index=False, method=method)
    assert len(pd.read_sql_table("t", engine)) == 4
    frame.to_sql("t", engine, if_exists="replace", method=method)
    assert sorted(pd.read_sql("t", engine)["index"]) == [0, 1]


def test_polars_reads_through_both(lake, users, engine):
    query = "SELECT * FROM users ORDER BY id"
    with lakebed.connect(lake) as connection:
        assert pl.read_database(query, connection).equals(lake.sql(query).to_polars())
    assert pl.read_database(query, engine).rows() == [(1, "Oslo"), (2, "Lima"), (3, None)]


def test_the_orm_gets_its_keys_and_reflects_its_tables(engine):
    class Base(orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "order"
        __table_args__ = (sa.CheckConstraint("price > 0"),)
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        price: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(8, 2))
        day: orm.Mapped[date]
        paid: orm.Mapped[datetime | None]

    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        orders = [Order(price=Decimal("1.50"), day=date(2024, 2, day)) for day in (1, 2, 3)]
        session.add_all(orders)
        session.commit()
        assert [order.id for order in orders] == [1, 2, 3]
        orders[0].price *= 2
        session.delete(orders[1])
        session.commit()
        query = sa.select(Order.id, Order.price).where(Order.id.in_([1, 2, 3])).order_by(Order.id).limit(5)
        assert session.execute(query).all() == [(1, Decimal("3.00")), (3, Decimal("1.50"))]
        session.add(Order(price=Decimal(-1), day=date(2024, 1, 1)))
        with pytest.raises(sa.exc.DatabaseError, match="order_price_check"):
            session.commit()
    table = sa.Table("order", sa.MetaData(), autoload_with=engine)
    assert [column.name for column in table.primary_key] == ["id"]
    assert [str(column.type) for column in table.columns] == ["INTEGER", "DECIMAL(8, 2)", "DATE", "TIMESTAMP"]


def test_a_write_after_any_comment_can_be_rolled_back(lake, users):
    with lakebed.connect(lake) as connection:
        connection.execute("/* a /* b */ c */ DELETE FROM users")
        connection.rollback()
    assert users.scan().to_arrow().num_rows == 3


def test_expressions_give_what_they_give_on_sqlite(engine):
    def answers(engine):
        table = sa.Table(
            "t", sa.MetaData(), sa.Column("n", sa.Integer), sa.Column("s", sa.Text), sa.Column("j", sa.JSON)
        )
        with engine.begin() as connection:
            table.create(connection)
            rows = [{"n": n, "s": "ab", "j": {"a": n, "b": {"c": ["x"]}}} for n in (7, 8)]
            count = connection.execute(table.insert(), rows).rowcount
            n, s, j = table.c
            query = sa.select(
                n // 2, n / 2, s.regexp_match("^a"), j["a"].as_integer(), j["b"], j[("b", "c", 0)].as_string()
            )
            joined = connection.scalar(sa.select(sa.func.aggregate_strings(s, "-")))
            return count, connection.execute(query.order_by(n)).all(), joined

    assert answers(engine) == answers(sa.create_engine("sqlite://"))
