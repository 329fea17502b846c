"""From headers to chosen views, and from pixels to the image that a network sees."""
