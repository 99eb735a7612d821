# What `vote` knows about things and their names. See docs/method.md.

# The things that it can name by itself.
overhead: [
  airplane, helicopter, ship, boat, car, truck, bus, train, tractor,
  storage tank, silo, water tower, chimney, cooling tower, wind turbine, solar panel, power pylon,
  shipping container, crane, building, greenhouse, tent, stadium,
  bridge, overpass, roundabout, pier, harbor, dam, airport, railway station,
  tennis court, basketball court, baseball field, soccer field, running track, golf course,
  swimming pool, playground, tree, pond,
]
everyday: [
  person, dog, cat, bird, horse, cow, sheep, car, truck, bus, train, airplane, boat, bicycle,
  motorcycle, traffic light, road sign, bench, chair, table, sofa, bed, lamp, bottle, cup, bowl,
  plate, apple, orange, banana, cake, laptop, phone, television, book, clock, bag, umbrella, ball,
  potted plant, flower, tree, building,
]

# Parent classes. A member may itself be a parent.
parents:
  means of transport: [aircraft, vessel, vehicle, train]
  aircraft: [airplane, helicopter]
  vessel: [ship, boat]
  vehicle: [car, truck, bus, tractor, bicycle, motorcycle]
  sports field: [tennis court, basketball court, baseball field, soccer field, running track,
                 golf course]
  recreation facility: [sports field, swimming pool, playground, stadium]
  storage: [storage tank, silo, water tower, shipping container]
  energy infrastructure: [wind turbine, solar panel, power pylon, cooling tower, dam]
  transport infrastructure: [bridge, overpass, roundabout, pier, airport, railway station]
  industrial structure: [storage tank, silo, chimney, cooling tower, crane]
  infrastructure: [energy infrastructure, transport infrastructure, water tower]
  structure: [building, greenhouse, tent, stadium, industrial structure, bridge, water tower]
  animal: [cow, bird, dog, cat, horse, sheep]
  vegetation: [tree, flower, potted plant]
  furniture: [bench, chair, table, sofa, bed, lamp]
  food: [fruit, cake]
  fruit: [apple, orange, banana]
  tableware: [bottle, cup, bowl, plate]
  electronic device: [laptop, phone, television]

# Other names for the very same thing.
synonyms:
  means of transport: [transport, transportation, means of transportation, mode of transport]
  sports field: [sports ground, playing field, sports court, athletic field]
  recreation facility: [recreational facility, sports facility, sports venue]
  vessel: [watercraft]
  vehicle: [road vehicle, land vehicle, motor vehicle]
  electronic device: [electronics]
  airplane: [aeroplane, plane]
  car: [automobile]
  truck: [lorry]
  harbor: [harbour]
  pier: [jetty]
  railway station: [train station]
  baseball field: [baseball diamond]
  running track: [track field, ground track field, athletics track]
  golf course: [golf field]
  swimming pool: [pool]
  solar panel: [solar array, photovoltaic panel]
  power pylon: [pylon, transmission tower]
  chimney: [smokestack]
  cow: [cattle]
  building: [edifice]
  roof: [rooftop]
  tree: [tree crown, tree canopy, treetop]
  road: [street, roadway]
  path: [footpath, trail, walkway]
  parking lot: [car park, parking area, parking]
  grass: [lawn, meadow, grassland]
  forest: [wood, woodland]
  farmland: [cropland, crop field, agricultural field]
  bare soil: [soil, dirt, bare ground, bare land]
  rock: [stone, boulder]
  water: [water body, body of water]

# Built-in words that describe the same pixels, though their texts are unlike.
look_alike:
  - [building, roof]
  - [tree, forest, bush, foliage]
  - [road, pavement]
  - [water, pond]
  - [pier, harbor]

# For `evaluate` alone: labels that it may map to each other. The search never reads these.
related:
  - [building, roof, house, home, warehouse, shed, barn, hangar, factory, hut, cabin, villa]
  - [tree, forest, foliage, bush, shrub, palm, pine, conifer, oak]
  - [road, pavement, highway, motorway, sidewalk, driveway]
  - [water, pond, lake, river, canal, reservoir, sea]
  - [grass, pasture, field, farmland]
  - [sand, beach, dune]
  - [road marking, crosswalk, zebra crossing]
  - [residential area, neighborhood, neighbourhood, suburb, village]
  - [ship, boat, yacht, barge, ferry]
  - [pier, harbor, dock, marina, port]
  - [storage tank, tank, oil tank, fuel tank, water tank, silo, water tower]
  - [wind turbine, windmill]
  - [soccer field, football field, football pitch]

# Far rarer than the things that they resemble, so as rivals they need a clear lead.
uncommon: [
  helicopter, truck, bus, train, tractor, silo, water tower, chimney, cooling tower, crane,
  shipping container, greenhouse, tent, stadium, overpass, dam, airport, railway station,
]

colours: [white, grey, black, red, orange, yellow, green, blue, brown]
