"""Reading the inspector's pages without a browser."""

from html.parser import HTMLParser

TOKEN = "the-token"
ORIGIN = "http://127.0.0.1:8123"


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status = response.status_code
        self.path = response.url.path
        self.elements = []
        self.text = ""
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def words(self):
        return " ".join(self.text.split())

    def values(self, tag, attribute):
        return [found[attribute] for name, found in self.elements if name == tag and attribute in found]

    def links(self, prefix="/"):
        paths = (href.partition("?")[0] for href in self.values("a", "href") if href.startswith(prefix))
        return list(dict.fromkeys(paths))


class Visitor:
    def __init__(self, client):
        self.client = client

    def get(self, path, **query):
        return Page(self.client.get(path, params={**query, "token": TOKEN}))

    def post(self, path, **form):
        return Page(self.client.post(path, params={"token": TOKEN}, data=form, headers={"origin": ORIGIN}))

    def only_session(self):
        (path,) = self.get("/").links("/sessions/")
        return path

    def crawl(self):
        """Every page that links lead to, by its address."""
        pages, waiting = {}, [f"/?token={TOKEN}"]
        while waiting:
            address = waiting.pop().partition("#")[0]
            if address and address not in pages and ".json?" not in address:
                pages[address] = Page(self.client.get(address))
                waiting += pages[address].values("a", "href")
        return pages
