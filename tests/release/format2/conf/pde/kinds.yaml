features: all
fields: [kind]
data: {rows: {file: kinds.csv, likelihood: categorical, holdout: 0.25}}
