#!/bin/sh
# Train on the excerpt of Wikipedia that ships with gensim, and show a few searches. Usage: scripts/demo.sh BIN
set -eu
textent=$1/textent
model=out/demo
gensim=$("$1/python" -c 'from importlib.util import find_spec; print(find_spec("gensim").submodule_search_locations[0])')
dump=$gensim/test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2

echo "Training on 106 Wikipedia articles, all beginning with A. The first run also compiles the kernels."
"$textent" train "$dump" --out $model --config demo --overwrite --restart

# A description, two typos, and a phrase.
for query in "first people to walk on the moon" "photoelectrik efect" '"speed of light"'; do
    printf "\n\$ textent search %s '%s' -k 2\n" $model "$query"
    "$textent" search $model "$query" -k 2
done
printf '\n$ textent search %s --entity Algeria -k 3\n' $model
"$textent" search $model --entity Algeria -k 3

cat <<NEXT

Next:
  . $1/activate
  textent search $model "your own words"
  pip install ".[serve]" && textent serve $model   # the explorer, in a browser
  textent train YOUR_CORPUS --out MODEL        # a dump, JSON Lines, CSV, or a folder of HTML or Markdown
  textent train wikipedia:simple --out MODEL   # downloads Simple English Wikipedia
NEXT
