"""The commands. They import core's heavy parts only when they run, so help is instant."""
