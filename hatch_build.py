"""Leave out, at build time, what has no wheel for musl: no environment marker can tell."""

import sysconfig

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):
    """Fills in the dependencies from `pyproject.toml`."""

    def update(self, metadata: dict) -> None:
        """List those that this platform can install."""
        is_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
        optional = [] if is_musl else self.config["unless-musl"]
        metadata["dependencies"] = self.config["dependencies"] + optional
