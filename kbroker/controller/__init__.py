"""The controller: metadata records, the image that they build, and the decisions behind them."""
