"""Counts work, for the tests that would otherwise have to time it."""

import pkgutil


def calls_of(monkeypatch, name, before=lambda calls: None):
    """The arguments of each call from now on. The function still runs, after `before`."""
    function, calls = pkgutil.resolve_name(name), []

    def counted(*arguments, **options):
        calls.append(arguments)
        before(calls)
        return function(*arguments, **options)

    monkeypatch.setattr(name, counted)
    return calls


def images_hashed(monkeypatch, before=lambda calls: None):
    return calls_of(monkeypatch, "ssl_lib.data.items.digest_bytes", before)


def splits_made(monkeypatch):
    return calls_of(monkeypatch, "ssl_lib.data.splits.check_groups_are_whole")
