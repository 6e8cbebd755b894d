"""Write customers-synthetic.csv: invented subscribers, with mixed types, gaps and real patterns."""

from pathlib import Path

import numpy as np
import polars as pl

ROWS = 1500


def make_customers(seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    plan = random.choice(3, ROWS, p=[0.5, 0.3, 0.2])
    monthly = random.random(ROWS) < np.array([0.75, 0.45, 0.2])[plan]
    months = np.ceil(random.gamma(2, np.where(monthly, 7, 16))).astype(int)
    complaints = random.poisson(0.8, ROWS)
    odds = np.exp(-2.0 + 1.9 * monthly - 0.05 * months + 0.8 * complaints)
    fee = random.normal(np.array([30, 80, 200])[plan], np.array([3, 6, 15])[plan])
    fee[np.flatnonzero(plan == 0)[10]] = 205  # A basic plan, billed as premium.
    table = pl.DataFrame(
        {
            "customer": [f"S{row:05d}" for row in range(1, ROWS + 1)],
            "city": random.choice(["北京", "上海", "深圳", "成都"], ROWS),
            "age": random.normal(41, 12, ROWS).clip(18, 85).astype(int),
            "plan": np.array(["basic", "plus", "premium"])[plan],
            "contract": np.where(monthly, "monthly", "yearly"),
            "months": months,
            "fee": fee.round(2),
            "data_gb": random.lognormal(1.2 + plan, 0.3).round(1),
            "complaints": complaints,
            "churn": np.where(random.random(ROWS) < odds / (1 + odds), "yes", "no"),
        }
    )
    return table.with_columns(
        pl.when(pl.Series(random.random(ROWS) > share)).then(name)
        for name, share in (("age", 0.06), ("city", 0.02), ("data_gb", 0.03))
    )


if __name__ == "__main__":
    make_customers().write_csv(Path(__file__).with_name("customers-synthetic.csv"))
