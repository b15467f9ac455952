"""Sample the asia network, fit its tables again, and ask both models about one patient."""

import pandas as pd

import gpubn

truth = gpubn.load("asia")
model = gpubn.fit(truth.dag, truth.sample(200_000, seed=0), prior="bdeu")
print(model.cpd("dysp"), end="\n\n")

patient = {"smoke": "yes", "dysp": "yes", "xray": "yes"}
both = {"true": truth.marginals(patient), "refitted": model.marginals(patient)}
print(f"Given {patient}:")
print(
    pd.DataFrame(
        {
            label: {disease: found[disease]["yes"] for disease in ("tub", "lung", "bronc")}
            for label, found in both.items()
        }
    )
)
print("The likeliest explanation:", model.most_probable(patient))
print(f"Lung cancer if no one smoked: {model.do({'smoke': 'no'}).query('lung')['yes']:.3f}")
