"""The families and family constructors that `brmx` exports."""

from brmx.families.catalogue import *
from brmx.families.categorical import categorical, dirichlet, multinomial
from brmx.families.custom import custom_family
from brmx.families.family import Family
from brmx.families.ordinal import acat, cratio, cumulative, hurdle_cumulative, sratio
from brmx.families.registry import mixture
