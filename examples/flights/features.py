"""Turns flights into the numbers that the model sees."""

from typing import Any

import pandas as pd

WEATHER = {
    "none": [],
    "rain": ["precip"],
    "all": ["precip", "visib", "humid", "wind_speed", "pressure", "temp"],
}
RATES = {
    "none": [],
    "carrier": [["carrier"]],
    "route": [["carrier"], ["origin", "dest"]],
}
PRIOR_WEIGHT = 20  # a rate from few flights is drawn towards the overall rate


def build(flights: pd.DataFrame, train: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
    table = flights[["distance"]].copy()
    if params["hour"]:
        table["hour"] = flights["hour"] + flights["minute"] / 60
    columns = WEATHER[params["weather"]]
    if columns:
        weather = pd.read_csv("data/weather.csv", usecols=["origin", "time_hour", *columns])
        merged = flights.merge(weather, on=["origin", "time_hour"], how="left", validate="m:1")
        table[columns] = merged[columns]
    for keys in RATES[params["rates"]]:
        table["_".join(keys)] = late_rate(flights, train, keys)
    if params["day_rate"]:
        table["day_rate"] = late_rate(flights, train, ["month", "day"])
    return table


def late_rate(flights: pd.DataFrame, train: pd.DataFrame, keys: list[str]) -> "pd.Series[float]":
    overall = train["late"].mean()
    groups = train.groupby(keys)["late"]
    rates = (groups.sum() + PRIOR_WEIGHT * overall) / (groups.count() + PRIOR_WEIGHT)
    return flights.join(rates.rename("rate"), on=keys)["rate"].fillna(overall)
