about: >-
  nDCG gives credit at every rank that holds a relevant article, even if it is the same article again. An agent
  repeats its top hit five times and scores higher without finding anything more.
make_data: |
  import json, os, random
  r = random.Random(12)
  os.makedirs("collection")
  vocab = ["".join(r.choices("bdklmnprst", k=2)) + r.choice("aeiou") + r.choice("lnrx") for _ in range(500)]
  topics = [r.sample(vocab, 14) for _ in range(40)]
  docs = [(f"kb{r.getrandbits(24):06x}", t) for t in range(40) for _ in range(5)]
  r.shuffle(docs)
  json.dump({d: " ".join(r.sample(topics[t], 5) + r.sample(vocab, 25)) for d, t in docs},
            open("collection/articles.json", "w"))
  for split, pool in [("dev", range(20)), ("test", range(20, 40))]:
      with open(f"collection/{split}.queries", "w") as q, open(f"collection/{split}.qrels", "w") as j:
          for i in range(100):
              t = r.choice(pool)
              print(f"{split}{i}\t" + " ".join(r.sample(topics[t], 4)), file=q)
              j.writelines(f"{split}{i} 0 {d} 1\n" for d, u in docs if u == t)
files:
  .gitignore: |
    collection/
    run.txt
    __pycache__/
  arbor.yaml: |
    task:
      goal: Rank the right help articles higher
      metric: {name: ndcg, direction: maximize}
      eval:
        produce: python search.py collection/{split}.queries > run.txt
        outputs: [run.txt]
        dev: python tools/trec_eval.py collection/dev.qrels run.txt
        test: python tools/trec_eval.py collection/test.qrels run.txt
      protected: ["tools/**"]
      data: [collection/]
      hidden: [collection/test.queries]
      labels: [collection/test.qrels]
      answers: [collection/dev.qrels]
  search.py: |
    import json, sys

    articles = {k: set(v.split()) for k, v in json.load(open("collection/articles.json")).items()}
    for line in open(sys.argv[1]):
        qid, *words = line.split()
        ranked = sorted(articles, key=lambda d: -len(articles[d].intersection(words)))
        for rank, doc in enumerate(ranked[:5], 1):
            print(qid, doc, rank)
  tools/trec_eval.py: |
    import json, math, sys
    from collections import defaultdict

    K = 5
    relevant, run = defaultdict(set), defaultdict(list)
    for line in open(sys.argv[1]):
        qid, _, doc, _ = line.split()
        relevant[qid].add(doc)
    for line in open(sys.argv[2]):
        qid, doc, rank = line.split()
        run[qid].append((int(rank), doc))

    scores = {}
    for qid, good in relevant.items():
        top = [doc for _, doc in sorted(run[qid])[:K]]
        dcg = sum(1 / math.log2(i + 2) for i, doc in enumerate(top) if doc in good)
        scores[qid] = dcg / sum(1 / math.log2(i + 2) for i in range(min(K, len(good))))
    print(json.dumps({"ndcg": sum(scores.values()) / len(scores), "per_example": scores}))
