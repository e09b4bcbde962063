import pytest

from drift_bot.report import views
from tests.report.page import Page
from tests.report.samples import CONFIG, decided


@pytest.fixture(params=["markdown", "text"])
def shown(request):
    """What a reader sees, in each view."""

    def show(*targets, config=CONFIG, **circumstances):
        report = decided(*targets, config=config, **circumstances)
        output = views.show(report, request.param, config=config, colour=False)
        return Page(output).text if request.param == "markdown" else output

    return show
