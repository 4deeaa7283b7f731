"""The web app: pages for asking, annotating and reviewing, and a JSON API."""
