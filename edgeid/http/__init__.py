"""The web page, for enrollment and live monitoring. It is imported only if `page.enabled`."""
