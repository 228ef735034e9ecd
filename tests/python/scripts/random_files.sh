#!/bin/bash
# random_files.sh SEED COUNT runs random commands on the files around it, and prints what it sees.
RANDOM=$1
names=(a b c d e f a/a a/b b/c a/d ../outside/a ../outside/b ../outside/b/c ../outside/f)
for ((number = 0; number < $2; ++number)); do
  one=${names[RANDOM % ${#names[@]}]} other=${names[RANDOM % ${#names[@]}]}
  case $((RANDOM % 13)) in
    0) rm -rf "$one" ;;
    1) mv -T "$one" "$other" ;;
    2) cp -aT "$one" "../copy$number" ;;
    3) echo "$number" >"$one" ;;
    4) echo "$number" >>"$one" ;;
    5) mkdir -p "$one/b" ;;
    6) sed -i "s/^/$number/" "$one" ;;
    7) ln -sfnT "$(basename "$one")" "$other" ;;
    8) chmod -R go-rx "$one" ;;
    9) tar -cf ../archive.tar --mode=755 -C "$one" . && tar -xf ../archive.tar -C "$other" ;;
    10) find "$one" -type f -delete ;;
    11) (cd "$one" && touch made && /bin/pwd | sed 's|.*/tree/||') ;;
    12) cat "$one" ;;
  esac 2>/dev/null
  echo "$number: $?"
done
find .. ! -name archive.tar -exec stat -c '%N %A' {} + | sort
find .. -type f ! -name archive.tar -exec cksum {} + | sort
