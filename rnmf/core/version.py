"""The release, for whatever records which one wrote it."""

VERSION = "0.2.0"
