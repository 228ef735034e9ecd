#!/bin/sh
# Starts the program of this file's name on the C library beside it. The program then takes the loader for its own file,
# and so finds its helper here too.
here=${0%/*}
case ${0##*/} in
  scalecast) program=$here/../bin/scalecast ;;
  *) program=$here/../libexec/scalecast/${0##*/} ;;
esac
exec "$here/loader" --library-path "$here:$here/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$program" "$@"
