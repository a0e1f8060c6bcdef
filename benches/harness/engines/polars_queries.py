"""The TPC-H queries in Polars' expression API, with filters early and joins in a good order."""

from datetime import date
from decimal import Decimal

import polars as pl
from polars import LazyFrame, col

from . import Tables

REVENUE = col("l_extendedprice") * (1 - col("l_discount"))


def during(column: str, start: date, end: date) -> pl.Expr:
    return col(column).is_between(start, end, closed="left")


def link(left: LazyFrame, left_on: str, right: LazyFrame, right_on: str) -> LazyFrame:
    return left.join(right, left_on=left_on, right_on=right_on)


class Queries:
    def __init__(self, tables: Tables, scale: float) -> None:
        self.tables, self.scale = tables, scale

    def __getattr__(self, table: str) -> LazyFrame:
        return pl.scan_parquet(list(map(str, self.tables[table])))

    def nations_in(self, region: str) -> LazyFrame:
        return link(self.nation, "n_regionkey", self.region.filter(col("r_name") == region), "r_regionkey")

    def suppliers_in(self, nation: str) -> LazyFrame:
        return link(self.supplier, "s_nationkey", self.nation.filter(col("n_name") == nation), "n_nationkey")

    def q1(self) -> LazyFrame:
        keys = ["l_returnflag", "l_linestatus"]
        sums = [col("l_quantity"), col("l_extendedprice"), REVENUE, REVENUE * (1 + col("l_tax"))]
        means = [col(name).mean().alias(f"mean_{name}") for name in ["l_quantity", "l_extendedprice", "l_discount"]]
        totals = [value.sum().alias(f"sum_{position}") for position, value in enumerate(sums)]
        shipped = self.lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        return shipped.group_by(keys).agg(*totals, *means, pl.len()).sort(keys)

    def q2(self) -> LazyFrame:
        parts = self.part.filter(col("p_size") == 15, col("p_type").str.ends_with("BRASS"))
        suppliers = link(self.supplier, "s_nationkey", self.nations_in("EUROPE"), "n_nationkey")
        offers = link(link(parts, "p_partkey", self.partsupp, "ps_partkey"), "ps_suppkey", suppliers, "s_suppkey")
        return (
            offers.filter(col("ps_supplycost") == col("ps_supplycost").min().over("p_partkey"))
            .select("s_acctbal", "s_name", "n_name", "p_partkey", "p_mfgr", "s_address", "s_phone", "s_comment")
            .sort("s_acctbal", "n_name", "s_name", "p_partkey", descending=[True, False, False, False])
            .head(100)
        )

    def q3(self) -> LazyFrame:
        customers = self.customer.filter(col("c_mktsegment") == "BUILDING")
        orders = link(customers, "c_custkey", self.orders.filter(col("o_orderdate") < date(1995, 3, 15)), "o_custkey")
        return (
            link(orders, "o_orderkey", self.lineitem.filter(col("l_shipdate") > date(1995, 3, 15)), "l_orderkey")
            .group_by("o_orderkey", "o_orderdate", "o_shippriority")
            .agg(revenue=REVENUE.sum())
            .select("o_orderkey", "revenue", "o_orderdate", "o_shippriority")
            .sort("revenue", "o_orderdate", descending=[True, False])
            .head(10)
        )

    def q4(self) -> LazyFrame:
        orders = self.orders.filter(during("o_orderdate", date(1993, 7, 1), date(1993, 10, 1)))
        late = self.lineitem.filter(col("l_commitdate") < col("l_receiptdate"))
        pairs = link(late, "l_orderkey", orders, "o_orderkey").unique(["o_orderpriority", "l_orderkey"])
        return pairs.group_by("o_orderpriority").len().sort("o_orderpriority")

    def q5(self) -> LazyFrame:
        customers = link(self.nations_in("ASIA"), "n_nationkey", self.customer, "c_nationkey")
        year = self.orders.filter(during("o_orderdate", date(1994, 1, 1), date(1995, 1, 1)))
        return (
            link(link(customers, "c_custkey", year, "o_custkey"), "o_orderkey", self.lineitem, "l_orderkey")
            .join(self.supplier, left_on=["l_suppkey", "n_nationkey"], right_on=["s_suppkey", "s_nationkey"])
            .group_by("n_name")
            .agg(revenue=REVENUE.sum())
            .sort("revenue", descending=True)
        )

    def q6(self) -> LazyFrame:
        return self.lineitem.filter(
            during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)),
            col("l_discount").is_between(Decimal("0.05"), Decimal("0.07")),
            col("l_quantity") < 24,
        ).select((col("l_extendedprice") * col("l_discount")).sum())

    def q7(self) -> LazyFrame:
        two = self.nation.filter(col("n_name").is_in(["FRANCE", "GERMANY"]))
        customers = link(self.customer, "c_nationkey", two, "n_nationkey").rename({"n_name": "to"})
        suppliers = link(self.supplier, "s_nationkey", two, "n_nationkey").rename({"n_name": "from"})
        shipped = self.lineitem.filter(during("l_shipdate", date(1995, 1, 1), date(1997, 1, 1)))
        orders = link(customers, "c_custkey", self.orders, "o_custkey")
        return (
            link(link(shipped, "l_suppkey", suppliers, "s_suppkey"), "l_orderkey", orders, "o_orderkey")
            .filter(col("from") != col("to"))
            .group_by("from", "to", year=col("l_shipdate").dt.year())
            .agg(REVENUE.sum())
            .sort("from", "to", "year")
        )

    def q8(self) -> LazyFrame:
        parts = self.part.filter(col("p_type") == "ECONOMY ANODIZED STEEL")
        years = self.orders.filter(during("o_orderdate", date(1995, 1, 1), date(1997, 1, 1)))
        sales = link(link(parts, "p_partkey", self.lineitem, "l_partkey"), "l_orderkey", years, "o_orderkey")
        sales = link(sales, "o_custkey", self.customer, "c_custkey")
        sales = link(sales, "c_nationkey", self.nations_in("AMERICA").select("n_nationkey"), "n_nationkey")
        sales = link(link(sales, "l_suppkey", self.supplier, "s_suppkey"), "s_nationkey", self.nation, "n_nationkey")
        brazil = pl.when(col("n_name") == "BRAZIL").then(REVENUE).otherwise(0).sum().cast(pl.Float64)
        share = brazil / REVENUE.sum().cast(pl.Float64)
        return sales.group_by(year=col("o_orderdate").dt.year()).agg(share=share).sort("year")

    def q9(self) -> LazyFrame:
        offers = link(self.part.filter(col("p_name").str.contains("green")), "p_partkey", self.partsupp, "ps_partkey")
        offers = link(link(offers, "ps_suppkey", self.supplier, "s_suppkey"), "s_nationkey", self.nation, "n_nationkey")
        sales = offers.join(self.lineitem, left_on=["p_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"])
        return (
            link(sales, "l_orderkey", self.orders, "o_orderkey")
            .group_by("n_name", year=col("o_orderdate").dt.year())
            .agg((REVENUE - col("ps_supplycost") * col("l_quantity")).sum())
            .sort("n_name", "year", descending=[False, True])
        )

    def q10(self) -> LazyFrame:
        quarter = self.orders.filter(during("o_orderdate", date(1993, 10, 1), date(1994, 1, 1)))
        returned = link(quarter, "o_orderkey", self.lineitem.filter(col("l_returnflag") == "R"), "l_orderkey")
        customers = link(self.customer, "c_nationkey", self.nation, "n_nationkey")
        details = ["c_acctbal", "n_name", "c_address", "c_phone", "c_comment"]
        return (
            link(customers, "c_custkey", returned, "o_custkey")
            .group_by("c_custkey", "c_name", *details)
            .agg(revenue=REVENUE.sum())
            .select("c_custkey", "c_name", "revenue", *details)
            .sort("revenue", descending=True)
            .head(20)
        )

    def q11(self) -> LazyFrame:
        stock = link(self.partsupp, "ps_suppkey", self.suppliers_in("GERMANY"), "s_suppkey")
        values = stock.group_by("ps_partkey").agg(value=(col("ps_supplycost") * col("ps_availqty")).sum())
        threshold = col("value").sum().cast(pl.Float64) * (0.0001 / self.scale)
        return values.filter(col("value").cast(pl.Float64) > threshold).sort("value", descending=True)

    def q12(self) -> LazyFrame:
        late = self.lineitem.filter(
            col("l_shipmode").is_in(["MAIL", "SHIP"]),
            col("l_commitdate") < col("l_receiptdate"),
            col("l_shipdate") < col("l_commitdate"),
            during("l_receiptdate", date(1994, 1, 1), date(1995, 1, 1)),
        )
        high = col("o_orderpriority").is_in(["1-URGENT", "2-HIGH"])
        lines = link(self.orders, "o_orderkey", late, "l_orderkey")
        return lines.group_by("l_shipmode").agg(high=high.sum(), low=(~high).sum()).sort("l_shipmode")

    def q13(self) -> LazyFrame:
        orders = self.orders.filter(~col("o_comment").str.contains("special.*requests"))
        pairs = self.customer.join(orders, left_on="c_custkey", right_on="o_custkey", how="left")
        counts = pairs.group_by("c_custkey").agg(orders=col("o_orderkey").count())
        return counts.group_by("orders").len().sort("len", "orders", descending=True)

    def q14(self) -> LazyFrame:
        month = self.lineitem.filter(during("l_shipdate", date(1995, 9, 1), date(1995, 10, 1)))
        promoted = pl.when(col("p_type").str.starts_with("PROMO")).then(REVENUE).otherwise(0).sum().cast(pl.Float64)
        return link(month, "l_partkey", self.part, "p_partkey").select(100 * promoted / REVENUE.sum().cast(pl.Float64))

    def q15(self) -> LazyFrame:
        quarter = self.lineitem.filter(during("l_shipdate", date(1996, 1, 1), date(1996, 4, 1)))
        best = quarter.group_by("l_suppkey").agg(total=REVENUE.sum()).filter(col("total") == col("total").max())
        columns = ["s_suppkey", "s_name", "s_address", "s_phone", "total"]
        return link(self.supplier, "s_suppkey", best, "l_suppkey").select(columns).sort("s_suppkey")

    def q16(self) -> LazyFrame:
        keys = ["p_brand", "p_type", "p_size"]
        parts = self.part.filter(
            col("p_brand") != "Brand#45",
            ~col("p_type").str.starts_with("MEDIUM POLISHED"),
            col("p_size").is_in([49, 14, 23, 45, 19, 3, 36, 9]),
        )
        complaints = self.supplier.filter(col("s_comment").str.contains("Customer.*Complaints"))
        return (
            link(parts, "p_partkey", self.partsupp, "ps_partkey")
            .join(complaints, left_on="ps_suppkey", right_on="s_suppkey", how="anti")
            .group_by(keys)
            .agg(suppliers=col("ps_suppkey").n_unique())
            .sort("suppliers", *keys, descending=[True, False, False, False])
        )

    def q17(self) -> LazyFrame:
        parts = self.part.filter(col("p_brand") == "Brand#23", col("p_container") == "MED BOX")
        is_small = col("l_quantity").cast(pl.Float64) < 0.2 * col("l_quantity").mean().over("p_partkey")
        lines = link(parts, "p_partkey", self.lineitem, "l_partkey").filter(is_small)
        return lines.select(pl.when(pl.len() > 0).then(col("l_extendedprice").sum().cast(pl.Float64) / 7))

    def q18(self) -> LazyFrame:
        large = self.lineitem.group_by("l_orderkey").agg(total=col("l_quantity").sum()).filter(col("total") > 300)
        return (
            link(self.customer, "c_custkey", link(self.orders, "o_orderkey", large, "l_orderkey"), "o_custkey")
            .select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "total")
            .sort("o_totalprice", "o_orderdate", descending=[True, False])
            .head(100)
        )

    def q19(self) -> LazyFrame:
        def offer(brand: str, containers: list[str], quantity: int, size: int) -> pl.Expr:
            is_part = (col("p_brand") == brand) & col("p_container").is_in(containers)
            return is_part & col("l_quantity").is_between(quantity, quantity + 10) & col("p_size").is_between(1, size)

        by_air = col("l_shipmode").is_in(["AIR", "AIR REG"]) & (col("l_shipinstruct") == "DELIVER IN PERSON")
        lines = link(self.part, "p_partkey", self.lineitem.filter(by_air), "l_partkey").filter(
            offer("Brand#12", ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], 1, 5)
            | offer("Brand#23", ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], 10, 10)
            | offer("Brand#34", ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], 20, 15)
        )
        return lines.select(pl.when(pl.len() > 0).then(REVENUE.sum()))

    def q20(self) -> LazyFrame:
        forest = self.part.filter(col("p_name").str.starts_with("forest")).select("p_partkey")
        year = self.lineitem.filter(during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)))
        keys = ["l_partkey", "l_suppkey"]
        sold = link(year, "l_partkey", forest, "p_partkey").group_by(keys).agg(sold=col("l_quantity").sum())
        offers = self.partsupp.join(sold, left_on=["ps_partkey", "ps_suppkey"], right_on=keys)
        excess = offers.filter(2 * col("ps_availqty") > col("sold"))
        suppliers = self.suppliers_in("CANADA").join(excess, left_on="s_suppkey", right_on="ps_suppkey", how="semi")
        return suppliers.select("s_name", "s_address").sort("s_name")

    def q21(self) -> LazyFrame:
        is_late = col("l_receiptdate") > col("l_commitdate")
        late = link(self.lineitem.filter(is_late), "l_suppkey", self.suppliers_in("SAUDI ARABIA"), "s_suppkey")
        late = link(late, "l_orderkey", self.orders.filter(col("o_orderstatus") == "F"), "o_orderkey")
        others = self.lineitem.select("l_orderkey", other=col("l_suppkey"), is_late=is_late)
        return (
            late.select("l_orderkey", "l_linenumber", "l_suppkey", "s_name")
            .join(others, on="l_orderkey")
            .filter(col("other") != col("l_suppkey"))
            .group_by("l_orderkey", "l_linenumber", "s_name")
            .agg(col("is_late").any())
            .filter(~col("is_late"))
            .group_by("s_name")
            .len()
            .sort("len", "s_name", descending=[True, False])
            .head(100)
        )

    def q22(self) -> LazyFrame:
        customers = self.customer.with_columns(code=col("c_phone").str.slice(0, 2))
        customers = customers.filter(col("code").is_in(["13", "31", "23", "29", "30", "18", "17"]))
        balance = col("c_acctbal").cast(pl.Float64)
        return (
            customers.filter(balance > balance.filter(balance > 0).mean())
            .join(self.orders, left_on="c_custkey", right_on="o_custkey", how="anti")
            .group_by("code")
            .agg(pl.len(), col("c_acctbal").sum())
            .sort("code")
        )
