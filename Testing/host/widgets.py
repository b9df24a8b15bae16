"""Imitations of the only two CTK and MRML widgets that the module uses."""

import qt


class ctkCollapsibleButton(qt.QGroupBox):
    def __init__(self):
        qt.QGroupBox.__init__(self)
        self.setFlat(True)
        self._text, self._collapsed = "", False

    def _show(self, text, collapsed):
        self._text, self._collapsed = text, collapsed
        self.setTitle(f"{'▸' if collapsed else '▾'} {text}")
        self.setMaximumHeight(20 if collapsed else 100_000)

    text = property(lambda self: self._text, lambda self, text: self._show(text, self._collapsed))
    collapsed = property(lambda self: self._collapsed, lambda self, value: self._show(self._text, value))


class qMRMLNodeComboBox(qt.QComboBox):
    def __init__(self):
        qt.QComboBox.__init__(self)
        self.nodeTypes, self.noneEnabled, self.addEnabled, self.removeEnabled = [], False, True, True

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, self._list)
        self._list()

    def _list(self, *_):
        chosen, nodes = self.currentData, self._scene.GetNodes()
        self.clear()
        self.addItem("None", "")
        for node in map(nodes.GetItemAsObject, range(nodes.GetNumberOfItems())):
            if any(map(node.IsA, self.nodeTypes)) and not node.GetHideFromEditors():
                self.addItem(node.GetName(), node.GetID())
        self.setCurrentIndex(max(self.findData(chosen), 0))

    def currentNode(self):
        return self._scene.GetNodeByID(self.currentData) if self.currentData else None

    def setCurrentNode(self, node):
        index = self.findData(node.GetID() if node else "")
        assert index >= 0, "the real selector would not list this node"
        self.setCurrentIndex(index)
