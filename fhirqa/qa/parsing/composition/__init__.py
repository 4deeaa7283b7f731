"""Roles to forms: the typed grammar."""
