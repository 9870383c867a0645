"""The environment for Ray processes that reelseek starts."""

PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this makes Ray bind to loopback on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Even with reporting off, Ray asks cloud metadata services over plain HTTP which cloud it is in.
    # Under a proxy with no host, those requests fail before any connection. Weights come over HTTPS.
    "http_proxy": "http://",
    "no_proxy": "localhost,127.0.0.1",
    "NO_PROXY": "localhost,127.0.0.1",
}
