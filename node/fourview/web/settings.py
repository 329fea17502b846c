"""The `[web]` table of `site.toml`."""

from fourview.network import Endpoint, Port


class WebSettings(Endpoint):
    port: Port = 8080
