"""What a stemmer does not know about English. Other languages are searched without this help."""

_STOP_WORDS = """
a about after again all also am an and any are aren as at be because been before being both but by can could
couldn did didn do does doesn doing don done during each for from had hadn has hasn have haven having he her
here hers herself him himself his how i if in into is isn it its itself just many me might more most much my
myself no nor not of on once only or other our ours ourselves own please same she should shouldn so some such
than that the their theirs them themselves then there these they this those through to too until us very was
wasn we were weren what when where which while who whom whose why will with would wouldn you your yours
yourself yourselves
"""

_IRREGULAR_FORMS = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
child:children choose:chose,chosen come:came deal:dealt draw:drew,drawn drink:drank,drunk drive:drove,driven
eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet
forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:goes,went,gone grow:grew,grown
hang:hung hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led learn:learnt lend:lent
lose:lost make:made man:men mean:meant meet:met mouse:mice pay:paid ride:rode,ridden run:ran say:said
see:saw,seen sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat sleep:slept speak:spoke,spoken
spend:spent stand:stood steal:stole,stolen stick:stuck swim:swam,swum take:took,taken teach:taught tell:told
think:thought throw:threw,thrown tooth:teeth understand:understood wake:woke,woken wear:wore,worn win:won
woman:women write:wrote,written
"""

# Words that frame a question and are seldom in its answer, however rare they are in the log.
FRAMING_WORDS = """
advice ago anything chat conversation couple current day different discuss earlier few first four get go idea
kind know last lately like likely long look make mention month need number often one past previous recall
recent recommend remember remind say something suggest sure take talk tell thing think three time tip total
two type use want week wonder year
"""

SMALL_TALK = """
ahead bye cheers cool fine go good goodbye great hello help hey hi morning nice now oh ok okay right sorry
sure thank thanks well yeah yes
"""

# How a record tells of its user, as against what it tells.
REPORTING_WORDS = """
agent always ask assistant avoid banned client currently customer dislike forbidden hate instead like limits
longer must need never now off prefer request said say user want wish
kunde kunden nutzer nutzers benutzer utilisateur usuario cliente utente пользователь 用户 ユーザー
"""

# Things about a person that change, and that a later record seldom calls by the same word.
TOPICS = {
    "address": "address live move relocate reside street road avenue lane postcode apartment",
    "phone": "phone telephone mobile",
    "job": "job employer employed hired resigned works",
    "diet": "diet vegetarian vegan pescatarian meat",
    "plan": "subscription tier upgraded downgraded",
    "payment": "visa mastercard amex paypal iban",
    "partner": "married divorced engaged wife husband partner girlfriend boyfriend",
}

TIME_WORDS = """
ago last month recently today tomorrow tonight week weekend year yesterday
monday tuesday wednesday thursday friday saturday sunday
"""

STOP_WORDS = frozenset(_STOP_WORDS.split())

BASE_FORMS = {
    form: base
    for base, forms in (family.split(":") for family in _IRREGULAR_FORMS.split())
    for form in forms.split(",")
}
