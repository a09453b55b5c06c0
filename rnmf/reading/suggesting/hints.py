"""Words in headers that tip the balance where the cells leave a role open."""

TIME = "time date day timestamp datetime datum fecha zeit heure hora ts"
LATER = "end drop dropoff do to stop dest destination arrival return updated loaded modified"
HOUR = "hour hr time hora heure stunde uur"
SLOT_NUMBER = "period interval slot"
DATE_PART = "year month week weekday day dow hour minute index unnamed"
PLACE = (
    "zone region location station stop site sensor counter detector area district borough county "
    "tract gate store place street city cell parada estacion standort"
)
CODE = "id code no nr key ref"
AMOUNT = "count trip volume total value flow entry entries boarding rider qty quantity n num amount"
NO_AMOUNT = "lat lon lng latitude longitude speed temp temperature lane direction"
MEMBER = "member customer household user client shopper card loyalty account kunde cliente"
BASKET = "basket order invoice receipt transaction ticket"
ITEM = "item product sku article artikel stock description ean upc gtin producto"
GROUP = "group segment age band sex gender country"
NAME = "name description title label"
