from trialtree.core.stage import Context


class OnDevice(Context):
    """Runs stages in this process, each on the kind of device that it asks for."""

    def __init__(self, device):
        self.device = device

    def call(self, stage, arguments):
        with OnDevice("cpu" if stage.on == "cpu" else self.device).installed():
            return super().call(stage, arguments)
