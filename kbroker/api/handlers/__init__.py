"""One module for each API, named as in `protocol.apis`. Each ends in an `ApiHandler`."""
