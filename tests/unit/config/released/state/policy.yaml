{version: 1, tenants: [
  {name: "gone \"視覚\"", weight: 7},
  {name: "speech", max: 300000000bit},
  {name: "vision", weight: 0.25, min: 1500000000bit, max: unlimited},
]}
