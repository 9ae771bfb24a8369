"""The packs that ship with the plugin."""
