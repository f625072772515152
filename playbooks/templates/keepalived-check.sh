#!/bin/sh
# Written by kprov, which replaces any edit. SELinux lets only a script in this folder reach the API.
# shellcheck disable=SC1083
exec {{ check }}
