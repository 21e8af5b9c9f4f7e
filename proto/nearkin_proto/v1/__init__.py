"""The messages and services of the package `nearkin.v1`. `make proto` generates the stubs."""
