"""The console in Chromium. As a package, its tests share one browser, which ends with them."""
