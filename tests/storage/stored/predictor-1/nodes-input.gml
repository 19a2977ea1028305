graph [
  node [
    id 0
    label "0"
    size -1.01
  ]
  node [
    id 1
    label "3"
    size -0.21
  ]
  node [
    id 2
    label "1"
    size -0.16
  ]
  node [
    id 3
    label "2"
    size 0.54
  ]
  node [
    id 4
    label "6"
    size 2.21
  ]
  node [
    id 5
    label "4"
    size 2.36
  ]
  node [
    id 6
    label "5"
    size 1.35
  ]
  node [
    id 7
    label "7"
    size 1.87
  ]
  edge [
    source 0
    target 1
  ]
  edge [
    source 1
    target 2
  ]
  edge [
    source 1
    target 4
  ]
  edge [
    source 2
    target 3
  ]
  edge [
    source 2
    target 4
  ]
  edge [
    source 5
    target 6
  ]
  edge [
    source 6
    target 7
  ]
]
