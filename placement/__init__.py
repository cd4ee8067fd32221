"""Everything that Zonewise knows and does, apart from the ways in, which are in `dashboard`."""

from placement import aliases

aliases.install()
