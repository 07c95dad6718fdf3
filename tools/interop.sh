#!/usr/bin/env bash
# Checks on AN4 that kaldiwrap and Kaldi's own scripts take each other's directories, and prints each check.
#
#   tools/interop.sh KALDI_CHECKOUT AN4 SCRATCH
#
# The checkout supplies egs/wsj/s5; Kaldi's programs and SoX must be on PATH. AN4 holds etc/ and wav/.
# The Kaldi experiment and the model of `kaldiwrap train` are cached in SCRATCH for the next run.
set -uo pipefail
(($# == 3)) || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
s5=$(realpath "$1")/egs/wsj/s5 an4=$(realpath "$2")
mkdir -p "$3" && cd "$3" || exit
ln -sfn "$s5/steps" steps
ln -sfn "$s5/utils" utils
echo 'export PATH=$PWD/utils:$PATH LC_ALL=C' >path.sh
source path.sh
rm -rf new local && mkdir -p new/log conf
lm=$an4/etc/an4.lm few=(--num-iters 12 --max-iter-inc 8 --realign-iters 6) failures=0 checks=0

# check TITLE FUNCTION...: the function's first failure fails the check, and what it writes to 3 is shown.
check() {
  local log=new/log/$((++checks)).log verdict=ok
  (set -e; "${@:2}") >"$log" 2>&1 3>new/log/figures
  # shellcheck disable=SC2181  # as a condition, the subshell would ignore set -e
  (($? == 0)) || { verdict=FAILED; ((++failures)); echo "see $PWD/$log" >>new/log/figures; }
  printf '%-6s %s\n' $verdict "$1"
  sed 's/^/         /' new/log/figures
}

# O and OH sound alike and are equally likely, so only rounding chooses between them.
normalize_text() { tr 'a-z\t' 'A-Z ' | sed -E 's/ <UNK>//g; s/\bOH\b/O/g'; }
compute_wer() { normalize_text | compute-wer --text --mode=all "ark:$reference_file" ark:- | awk '/%WER/ {print $2}'; }
compute_lattice_wer() { # DECODE_DIR GRAPH [LM_WEIGHT WORD_PENALTY]
  gunzip -c "$1"/lat.*.gz | lattice-scale --inv-acoustic-scale="${3:-14}" ark:- ark:- |
    lattice-add-penalty --word-ins-penalty="${4:-0.5}" ark:- ark:- | lattice-best-path ark:- ark,t:- |
    int2sym.pl -f 2- "$2/words.txt" | compute_wer
}
assert_wer_within_a_point() { # THEIRS OURS
  echo "WER: $1% by Kaldi's scripts, $2% by kaldiwrap" >&3
  awk -v a="$1" -v b="$2" 'BEGIN {exit !(a != "" && b != "" && (a - b) ^ 2 <= 1)}'
}
time_command() {
  local TIMEFORMAT='%U %S'
  { time "$@" 2>&4; } 4>&2 2>new/log/time
  awk -v name="${*:1:3}" '{sub(/ (--|new\/).*/, "", name); printf "%s: %.1f s of CPU\n", name, $1 + $2}' new/log/time >&3
}
print_phones() { gunzip -c "$1"/ali.*.gz | ali-to-phones --per-frame "$1/final.mdl" ark:- ark,t:-; }
assert_same_phones() {
  paste -d '\n' <(print_phones "$1") <(print_phones "$2") | awk '
    NR % 2 {split($0, other); next}
    {for (i = 2; i <= NF; i++) same += $1 == other[1] && $i == other[i]; frames += NF - 1}
    END {printf "frames with the same phone: %.1f%%\n", 100 * same / frames; exit !(same > 0.95 * frames)}' >&3
}
assert_fails() { ! "$@"; }

build_kaldi_experiment() {
  [[ -f exp/sat/decode/lat.2.gz ]] && return
  rm -rf data exp && mkdir -p data/{dict,train,test}
  echo --use-energy=false >conf/mfcc.conf
  for part in train test; do
    while read -r name; do
      echo "$(basename "${name%/*}")-${name##*/} sox \"$(ls "$an4/wav/$name".*)\" -t wav - |"
    done <"$an4/etc/an4_$part.fileids" | sort >data/$part/wav.scp
    sed -E 's/<\/?s> //g; s/(.*) \((.*-(.*)-.*)\)/\3-\2 \1/' "$an4/etc/an4_$part.transcription" | sort >data/$part/text
    awk '{split($1, id, "-"); print $1, id[1]}' data/$part/text >data/$part/utt2spk
    utt2spk_to_spk2utt.pl data/$part/utt2spk >data/$part/spk2utt
    steps/make_mfcc.sh --nj 2 data/$part
    steps/compute_cmvn_stats.sh data/$part
  done
  { echo '<UNK> SPN'; sed -E 's/\([0-9]\)//; s/ +/ /g' "$an4/etc/an4.dic"; } >data/dict/lexicon.txt
  grep -v SIL "$an4/etc/an4.phone" >data/dict/nonsilence_phones.txt
  printf 'SIL\nSPN\n' >data/dict/silence_phones.txt
  echo SIL >data/dict/optional_silence.txt
  utils/prepare_lang.sh data/dict '<UNK>' data/tmp data/lang
  arpa2fst --disambig-symbol='#0' --read-symbol-table=data/lang/words.txt "$lm" data/lang/G.fst
  utils/subset_data_dir.sh data/train 300 data/few
  steps/train_mono.sh --nj 2 --num-iters 14 --max-iter-inc 10 --realign-iters '1 2 3 4 6 8 10 12' \
    data/few data/lang exp/mono
  steps/align_si.sh --nj 2 data/train data/lang exp/mono exp/mono_ali
  steps/train_lda_mllt.sh "${few[@]}" --mllt-iters '2 4' --splice-opts '--left-context=3 --right-context=3' \
    500 3000 data/train data/lang exp/mono_ali exp/lda
  steps/train_sat.sh "${few[@]}" --fmllr-iters '2 6' 800 5000 data/train data/lang exp/lda exp/sat
  utils/mkgraph.sh data/lang exp/sat exp/sat/graph
  steps/decode_fmllr.sh --nj 2 --skip-scoring true exp/sat/graph data/test exp/sat/decode
}

train_model() { [[ -f model/model.json ]] || kaldiwrap train data/train --lexicon "$an4/etc/an4.dic" --lm "$lm" --preset gmm -o model; }

check_data_and_features() {
  kaldiwrap data import --language en data/test new/test
  kaldiwrap features mfcc --nj 2 new/test
  kaldiwrap features cmvn new/test
  utils/validate_data_dir.sh new/test
  utils/copy_data_dir.sh data/test new/again
  kaldiwrap features mfcc --nj 2 new/again
  kaldiwrap features cmvn new/again
  for table in feats cmvn; do
    cmp <(copy-matrix scp:data/test/$table.scp ark:-) <(copy-matrix scp:new/again/$table.scp ark:-)
  done
}

check_lang_and_lexicon() {
  kaldiwrap lang prepare data/dict '<UNK>' new/lang
  kaldiwrap lang format-lm new/lang "$lm" new/lang_test
  utils/validate_lang.pl new/lang_test
  for table in words phones; do cmp {data,new}/lang/$table.txt; done
  for fst in L L_disambig; do fstequivalent --random --npath=500 --max_length=40 {data,new}/lang/$fst.fst; done
}

check_decoding_kaldi_model() {
  cp -rL exp/sat new/theirs
  kaldiwrap graph data/lang new/theirs new/theirs/graph_ours
  kaldiwrap decode --nj 2 new/theirs/graph_ours data/test new/theirs/decode_ours
  assert_wer_within_a_point "$(compute_lattice_wer exp/sat/decode data/lang)" "$(compute_lattice_wer new/theirs/decode_ours data/lang)"
}

check_training_from_kaldi() {
  kaldiwrap am train-sat 800 5000 data/train data/lang exp/lda new/sat
  utils/mkgraph.sh new/lang_test new/sat new/sat/graph
  time_command steps/decode_fmllr.sh --nj 2 --skip-scoring true new/sat/graph data/test new/sat/decode
  assert_wer_within_a_point "$(compute_lattice_wer exp/sat/decode data/lang)" "$(compute_lattice_wer new/sat/decode data/lang)"
}

check_decoders_agree() {
  kaldiwrap graph new/lang_test new/sat new/sat/graph_ours
  time_command kaldiwrap decode --nj 2 new/sat/graph_ours data/test new/sat/decode_ours
  assert_wer_within_a_point "$(compute_lattice_wer new/sat/decode data/lang)" "$(compute_lattice_wer new/sat/decode_ours data/lang)"
}

check_alignments_agree() {
  time_command steps/align_fmllr.sh --nj 3 data/test new/lang new/sat new/sat_ali
  time_command kaldiwrap am align-fmllr --nj 3 data/test new/lang new/sat new/sat_ali_ours
  assert_same_phones new/sat_ali new/sat_ali_ours
}

check_alternating_stages() {
  local short=(--num-iters 3 --max-iter-inc 1 --realign-iters 2)
  kaldiwrap am train-mono --nj 3 --num-iters 10 data/test new/lang new/mono
  steps/align_si.sh --nj 3 --use-graphs true data/test new/lang new/mono new/mono_ali
  kaldiwrap am train-deltas --num-iters 4 200 800 data/test new/lang new/mono_ali new/deltas
  steps/train_deltas.sh "${short[@]}" 200 800 data/test new/lang new/deltas new/deltas_theirs
  kaldiwrap am train-lda-mllt --num-iters 4 200 800 data/test new/lang new/deltas_theirs new/lda
  kaldiwrap am align-si --nj 2 --cmd run.pl data/test new/lang new/lda new/lda_ali
  steps/train_sat.sh "${short[@]}" --fmllr-iters 1 200 800 data/test new/lang new/lda_ali new/sat_theirs
  steps/align_raw_fmllr.sh --nj 3 data/test new/lang new/lda new/raw_ali # needs full.mat
  gmm-mixup --mix-down=400 new/lda/final.{mdl,occs} /dev/null
  assert_fails grep WARNING new/{deltas,sat}_theirs/log/acc*.log
}

check_chain_preparation() {
  kaldiwrap am align-fmllr-lats --nj 3 data/test new/lang new/sat new/lats
  cp -r new/lang new/lang_chain
  python3 steps/nnet3/chain/gen_topo.py "$(<new/lang/phones/nonsilence.csl)" "$(<new/lang/phones/silence.csl)" \
    >new/lang_chain/topo
  steps/nnet3/chain/build_tree.sh --frame-subsampling-factor 3 --context-opts '--context-width=2 --central-position=1' \
    200 data/test new/lang_chain new/sat_ali_ours new/tree
  [[ $(gunzip -c new/tree/ali.*.gz | copy-int-vector ark:- ark,t:- | wc -l) == 130 ]]
  assert_fails grep -E 'No alignment|Could not|failed for [1-9]' new/tree/log/acc_tree.*.log
  gunzip -c new/lats/lat.*.gz | lattice-align-phones --replace-output-symbols=true new/lats/final.mdl ark:- ark:- |
    chain-get-supervision --lattice-input=true --frame-subsampling-factor=3 --left-tolerance=5 --right-tolerance=5 \
      new/tree/{tree,final.mdl} ark:- ark:/dev/null 2>&1 | tee /dev/stderr | grep -q 'for 130 utterances, errors on 0'
  kaldiwrap graph --self-loop-scale 1.0 new/lang_test new/tree new/tree/graph
}

check_rescoring() {
  if [[ $(fstproject --help) == *project_type* ]]; then # OpenFst 1.8 renamed an option that the scripts use
    mkdir new/bin
    printf '#!/bin/bash\nexec %q "${@/--project_output=true/--project_type=output}"\n' "$(command -v fstproject)" \
      >new/bin/fstproject
    chmod +x new/bin/fstproject
    PATH=$PWD/new/bin:$PATH
  fi
  cut -d ' ' -f 2- data/train/text >new/sentences
  kaldiwrap lm train --order 2 new/sentences -o new/bigram.arpa
  kaldiwrap lang format-lm data/lang new/bigram.arpa new/lang_bigram
  kaldiwrap lang const-arpa new/bigram.arpa data/lang new/lang_carpa
  local decoded=new/theirs/decode_ours
  for pair in lmrescore:lm:bigram lmrescore_const_arpa:const-arpa:carpa; do
    IFS=: read -r script name kind <<<"$pair"
    steps/"$script".sh --skip-scoring true data/lang "new/lang_$kind" data/test $decoded "$decoded.$kind"
    kaldiwrap rescore "$name" data/lang "new/lang_$kind" data/test $decoded "$decoded.$kind.ours"
    assert_wer_within_a_point "$(compute_lattice_wer "$decoded.$kind" data/lang)" "$(compute_lattice_wer "$decoded.$kind.ours" data/lang)"
  done
}

check_kaldi_scripts_on_model() {
  cp -r model new/model
  cp -r new/test new/test_model
  kaldiwrap features model new/model new/test_model
  utils/validate_data_dir.sh new/test_model
  utils/mkgraph.sh new/model/{lang,am,am/graph}
  steps/decode_fmllr.sh --nj 2 --skip-scoring true new/model/am/graph new/test_model new/model/am/decode
  steps/align_fmllr.sh --nj 2 new/test_model new/model/{lang,am} new/model_ali
  [[ $(print_phones new/model_ali | wc -l) == 130 ]]
  read -r -a weights < <(python3 -c 'import json; w = json.load(open("model/model.json"))["weights"]
print(w["lm_weight"], w["word_penalty"])')
  normalize_text <new/test/text >new/reference_ours
  reference_file=new/reference_ours
  assert_wer_within_a_point "$(compute_lattice_wer new/model/am/decode model/graph "${weights[@]}")" \
    "$(kaldiwrap transcribe model new/test | compute_wer)"
}

check_wrong_features_fail() {
  utils/copy_data_dir.sh data/test new/wrong
  assert_fails steps/make_mfcc.sh --nj 1 --mfcc-config model/conf/mfcc.conf new/wrong
  assert_fails steps/decode_fmllr.sh --nj 1 --skip-scoring true new/model/am/graph data/test new/model/am/decode_wrong
  assert_fails steps/align_fmllr.sh --nj 1 new/test new/model/{lang,am} new/wrong_ali
}

check_import() {
  kaldiwrap import exp/sat data/lang -o new/imported
  assert_wer_within_a_point "$(compute_lattice_wer exp/sat/decode data/lang)" "$(kaldiwrap transcribe new/imported data/test | compute_wer)"
  [[ $(kaldiwrap align new/imported data/test | wc -l) == 130 ]]
  echo Pittsburgh >new/words
  kaldiwrap extend new/imported --words new/words -o new/extended
  grep -q '^pittsburgh ' new/extended/graph/words.txt
  kaldiwrap am quality new/sat_ali data/test | grep -q '| all'
}

check "Built or cached: an experiment of Kaldi's scripts" build_kaldi_experiment
check "Built or cached: a model of kaldiwrap train" train_model
reference_file=new/reference
normalize_text <data/test/text >$reference_file
check "validate_data_dir.sh passes our data; MFCCs and CMVN equal theirs" check_data_and_features
check "validate_lang.pl passes our lang; L is equivalent to prepare_lang.sh's" check_lang_and_lexicon
check "We make the graph of their SAT model, and decode" check_decoding_kaldi_model
check "We train SAT from their alignments; mkgraph.sh and decode_fmllr.sh find it as good as theirs" check_training_from_kaldi
check "We decode that model as well as they do" check_decoders_agree
check "align_fmllr.sh runs on it" check_alignments_agree
check "Their stages and ours take turns, from monophones to SAT" check_alternating_stages
check "build_tree.sh and chain-get-supervision take our alignments and lattices" check_chain_preparation
check "Rescoring agrees with lmrescore.sh and lmrescore_const_arpa.sh" check_rescoring
check "mkgraph.sh, decode_fmllr.sh and align_fmllr.sh run on the model of kaldiwrap train" check_kaldi_scripts_on_model
check "Their scripts stop if that model is given features of their own" check_wrong_features_fail
check "Their experiment, imported, transcribes, aligns and is extended" check_import
echo "$((checks - failures)) of $checks checks passed"
((failures == 0))
