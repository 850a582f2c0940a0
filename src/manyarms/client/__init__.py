"""Clients for the service. They import nothing heavy, so that a web application starts quickly."""
