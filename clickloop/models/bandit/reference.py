"""The reference problem: nine ads, of which the seventh is best."""

NINE_ADS = (0.05, 0.13, 0.09, 0.16, 0.11, 0.04, 0.20, 0.08, 0.01)
CUSTOMERS = 10_000
PRICE = 200.0  # of one sign-up, a year
POPULATION = 100_000_000
